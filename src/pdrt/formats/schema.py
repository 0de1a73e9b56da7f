"""The message classes of proto/framework.proto.

They live in a private descriptor pool, so that pdrt and Paddle can be imported into one process.
"""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

_DESCRIPTORS = resources.files(__package__).joinpath("framework.binpb").read_bytes()
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTORS).file[0])


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"pdrt.framework.{name}"))


ProgramDesc = _message("ProgramDesc")
OpDesc = _message("OpDesc")
Scalar = _message("Scalar")
VarDesc = _message("VarDesc")
VarType = _message("VarType")
TensorDesc = _message("VarType.TensorDesc")
AttrType: Any = EnumTypeWrapper(_POOL.FindEnumTypeByName("pdrt.framework.AttrType"))
