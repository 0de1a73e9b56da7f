"""LLVM IR to object code. As a script, it does so for another process, and imports nothing of pdrt."""

import json
import os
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
    os.chdir(sys.argv[1])
    with open("job") as job:
        library_folder, machine, sources = json.load(job)
    sys.path.append(library_folder)
    for number, source in enumerate(sources):
        with open("draft", "wb") as draft:
            draft.write(object_code(source, *machine))
        os.replace("draft", str(number))
