"""Reads the machine code in a cubin, with the tools that Triton ships."""

import re
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

_INSTRUCTION = re.compile(r"/\*(?P<at>[0-9a-f]{4,})\*/\s+(?:@!?U?P\d\s+)?(?P<name>[A-Z][\w.]*)(?P<operands>[^;]*);")
_WRITE_NO_REGISTER = re.compile(r"ST|LDGSTS|RED|BAR|BRA|.SETP|R2UR|R2P|HGMMA|WARP|FCHK")


class Assembly:
    def __init__(self, cubin):
        tools = Path(find_spec("triton").origin).parent / "backends/nvidia/bin"
        with tempfile.NamedTemporaryFile() as file:
            file.write(cubin)
            file.flush()
            command = [tools / "cuobjdump", "-sass", "-res-usage", file.name]
            text = subprocess.run(command, capture_output=True, text=True, check=True, env={"PATH": str(tools)}).stdout
        self.instructions = [(int(at, 16), name, rest.strip()) for at, name, rest in _INSTRUCTION.findall(text)]
        self.names = {name for _, name, _ in self.instructions}
        self.families = {name.partition(".")[0] for name in self.names}
        self.spilled_bytes = int(re.search(r"STACK:(\d+)", text)[1])

    def races(self):
        """The instructions that write to a register which a WGMMA that nothing has waited for takes a factor from."""
        groups, found = [set()], []
        for at, name, operands in self._with_loops_twice():
            if name.startswith("HGMMA"):
                if factor := re.match(r"R\d+, R(\d+), gdesc", operands):
                    groups[-1] |= _registers(factor[1], 4)
                groups += [set()] * ("gsb0" in operands)
            elif name.startswith("WARPGROUP.DEPBAR"):
                groups = groups[-1 - int(operands.rpartition(" ")[2], 16) :]
            elif not _written(name, operands).isdisjoint(set().union(*groups)):
                found.append(f"{at:04x} {name} {operands}")
        return found

    def _with_loops_twice(self):
        for at, name, operands in self.instructions:
            yield at, name, operands
            if name.startswith("BRA") and (target := re.search(r"0x[0-9a-f]+", operands)):
                yield from (each for each in self.instructions if int(target[0], 16) <= each[0] < at)


def _registers(first, count):
    return set(range(int(first), int(first) + count))


def _written(name, operands):
    target = re.match(r"(?:P\w+, )?R(\d+)", operands)
    if not target or _WRITE_NO_REGISTER.match(name):
        return set()
    is_quad = ".128" in name or (name.startswith("LDSM") and name.endswith(".4"))
    is_pair = ".64" in name or "WIDE" in name or name == "CS2R" or (name.startswith("LDSM") and name.endswith(".2"))
    return _registers(target[1], 4 if is_quad else 2 if is_pair else 1)
