"""LLVM IR to object code. As a script, it does so for another process, and imports nothing of pdrt."""

import json
import sys


def object_code(source: str, triple: str, cpu: str, features: str) -> bytes:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    with (
        llvm.Target.from_triple(triple).create_target_machine(cpu, features, 2, "pic", "small") as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(source, context) as module,
    ):
        module.verify()
        return machine.emit_object(module)


if __name__ == "__main__":
    library_folder, machine, sources = json.load(sys.stdin)
    sys.path.append(library_folder)
    json.dump([object_code(source, *machine).hex() for source in sources], sys.stdout)
