"""Rewrites LLVM IR that was meant for NVVM, so that a CPU gives the GPU's answers."""

import re

from upmass.emulator.errors import Unsupported

ASSEMBLY = {
    "mov.u32 $0, %dynamic_smem_size;": "nvvm.dynamic_smem_size",
    "mov.u32 $0, %lanemask_lt;": "nvvm.lanemask_lt",
    "activemask.b32 $0;": "nvvm.activemask",
}
VALUE = r'(%"[^"]*"|[-\w.+]+)'


def retarget(text: str) -> str:
    """One module's IR for this machine. What only a GPU has becomes a call, which runtime.py defines."""
    declarations: set[str] = set()

    def assembly(match: re.Match[str]) -> str:
        if match[1] not in ASSEMBLY:
            feature = "float16 arithmetic" if "f16" in match[1] else "inline PTX"
            raise Unsupported(f"{feature} ({' '.join(match[1].split())})")
        declarations.add(f"declare i32 @{ASSEMBLY[match[1]]}()")
        return f"@{ASSEMBLY[match[1]]}"

    # LLVM leaves these two undefined out of range, where PTX clamps.
    def conversion(match: re.Match[str]) -> str:
        operation, source, value, target = match.groups()
        declarations.add(f"declare {target} @gpu.{operation}.{source}.{target}({source})")
        return f"= call {target} @gpu.{operation}.{source}.{target}({source} {value})"

    def shift(match: re.Match[str]) -> str:
        operation, kind, value, count = match.groups()
        declarations.add(f"declare {kind} @gpu.{operation}.{kind}({kind}, {kind})")
        return f"= call {kind} @gpu.{operation}.{kind}({kind} {value}, {kind} {count})"

    text = re.sub(r"^(target (triple|datalayout)|!nvvm).*", "", text, flags=re.M)
    text = re.sub(r" ?addrspace\(\d\)", "", text).replace(" addrspacecast ", " bitcast ")
    text = text.replace('@"llvm.nvvm.', '@"nvvm.')
    text = re.sub(r'asm (?:sideeffect)? ?"([^"]*)", "[^"]*"', assembly, text)
    text = re.sub(rf"= (fpto[su]i) (float|double) {VALUE} to (i\d+)", conversion, text)
    text = re.sub(rf"= (shl|lshr|ashr) (i\d+) {VALUE}, {VALUE}", shift, text)

    # NVVM fuses a multiply and an add by default. It takes few of fastmath's other liberties.
    text = re.sub(r"= (fadd|fsub|fmul|fdiv|frem|fneg|fcmp|call) fast ", r"= \1 ", text)
    text = re.sub(r"= (fadd|fsub|fmul) ", r"= \1 contract ", text)

    # numba clears a local array in one store, which LLVM would take apart element by element.
    text = re.sub(r'^ *store \[.* zeroinitializer, .* %"_cudapy_lmem.*', "", text, flags=re.M)

    # Where a GPU puts these arrays is not known here, so vector accesses may count on the best.
    text = re.sub(r'^(@"_cudapy_smem.*, align) \d+', r"\1 16", text, flags=re.M)
    text = re.sub(r'^ *%"_cudapy_lmem[^"]*" = alloca .*', r"\g<0>, align 16", text, flags=re.M)

    # Every dynamic shared array is the same memory.
    for line, name in re.findall(r'^((@"_cudapy_smem_\d+") = external .*)', text, flags=re.M):
        text = text.replace(line, "").replace(name, "@dynamic_shared")
        declarations.add("@dynamic_shared = external global i8")
    return "\n".join([text, *sorted(declarations)])
