"""Loads, stores and atomics. Each is checked against the table of regions before it touches memory."""

from llvmlite import ir

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.layout import access_bytes
from upmass.emulator.ptx.dependence import COMPARING_ATOMICS, SpecialReads
from upmass.emulator.ptx.syntax import BITS, SPACES, Address, Instruction, PtxVariable, registers
from upmass.emulator.runtime import state as s
from upmass.emulator.translator import floats
from upmass.emulator.translator.code import FLOATS, WORD, IrBuilder, KernelBuilder, Value, ones

# Inlined checks run faster, but a kernel with very many would take seconds to compile.
MAX_INLINED = 48
# Cache hints and scopes change nothing here.
_HINTS = ("weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "cta", "gpu", "sys", "relaxed")
_ACCESS_MODIFIERS = {*SPACES, *_HINTS, "v2", "v4", "volatile"}
_ATOMIC_MODIFIERS = {*SPACES, *_HINTS, *COMPARING_ATOMICS, "add", "inc", "dec", "xor"}


def load(code: KernelBuilder, instruction: Instruction, reads: SpecialReads) -> None:
    _check_modifiers(instruction, _ACCESS_MODIFIERS)
    kind = ir.IntType(8 * access_bytes(instruction))
    if place := _known_place(code, instruction, 1):
        value, shadow = (code.b.read(address, kind) if address else None for address in place)
    else:
        flags = s.POLL * (instruction in reads.polls) | s.PREPARES_ATOMIC * (instruction in reads.preparing)
        value, shadow = _load(code, instruction, 1, flags)
    code.assign(instruction.operands[0], value, shadow, signed=instruction.types[0][0] == "s")


def store(code: KernelBuilder, instruction: Instruction) -> None:
    _check_modifiers(instruction, _ACCESS_MODIFIERS)
    b, source, kind = code.b, instruction.operands[1], instruction.types[0]
    items = source if instruction.has("v2", "v4") and isinstance(source, tuple) else (source,)
    value, shadow = (b.join([read(item, kind) for item in items]) for read in (code.value, code.shadow))
    if value.type.width != 8 * access_bytes(instruction):
        raise UnsupportedFeature("a vector register")
    if code.tracks_branches:
        shadow = b.select(b.is_set(code.of_thread("undefined_branch")), ones(shadow.type), shadow)
    if place := _known_place(code, instruction, 0):
        for content, address in zip((value, shadow), place, strict=True):
            if address:
                b.write(content, address)
    else:
        _store(code, instruction, 0, s.SIGNAL * instruction.has("volatile"), value, shadow)


def atomic(code: KernelBuilder, instruction: Instruction, reads: SpecialReads) -> None:
    """Translate an atomic as a load and a store, which is enough since only one thread runs at a time."""
    _check_modifiers(instruction, _ATOMIC_MODIFIERS)
    b, kind, position = code.b, instruction.types[0], int(instruction.has_result)
    if kind.startswith("f16"):
        raise UnsupportedFeature(f"the instruction {instruction.opcode}")
    flags = s.ATOMIC | s.COMPARING * instruction.has(*COMPARING_ATOMICS)
    old, old_shadow = _load(code, instruction, position, flags | s.POLL * (instruction in reads.polls))
    sources = instruction.operands[position + 1 :]
    new = _combine(b, instruction, old, *(code.value(source, kind) for source in sources))
    undefined = code.any_undefined(registers(sources))
    if not instruction.has("exch"):
        undefined = b.or_(undefined, b.is_set(old_shadow))
    _store(code, instruction, position, flags, new, b.resize(undefined, BITS[kind], signed=True))
    if instruction.has_result:
        code.assign(instruction.operands[0], old, old_shadow)


def _combine(b: IrBuilder, instruction: Instruction, old: Value, x: Value, y: Value = None) -> Value:
    kind, one, zero = instruction.types[0], old.type(1), old.type(0)
    if kind[0] == "f":
        # On a GPU, float32 atomic adds flush subnormals to zero in global memory, but not in shared memory.
        def finish(value: Value) -> Value:
            return floats.flush(b, value) if kind == "f32" and instruction.space != "shared" else value

        terms = (finish(b.bitcast(value, FLOATS[BITS[kind]])) for value in (old, x))
        return b.bitcast(finish(b.fadd(*terms)), old.type)
    if instruction.has("cas"):
        return b.select(b.icmp_unsigned("==", old, x), y, old)
    if instruction.has("inc"):
        return b.select(b.icmp_unsigned(">=", old, x), zero, b.add(old, one))
    if instruction.has("dec"):
        return b.select(b.or_(b.not_(b.is_set(old)), b.icmp_unsigned(">", old, x)), x, b.sub(old, one))
    if instruction.has("min", "max"):
        return b.intrinsic(kind[0] + ("min" if instruction.has("min") else "max"), old, x)
    for name, method in (("add", b.add), ("and", b.and_), ("or", b.or_), ("xor", b.xor)):
        if instruction.has(name):
            return method(old, x)
    return x


def _check_modifiers(instruction: Instruction, known: set[str]) -> None:
    if (
        len(instruction.types) != 1
        or not known.issuperset(instruction.modifiers)
        or access_bytes(instruction) > 16
    ):
        raise UnsupportedFeature(f"the instruction {instruction.opcode}")


def _known_place(
    code: KernelBuilder, instruction: Instruction, position: int
) -> tuple[Value, Value | None] | None:
    """The host's addresses of a parameter and of its shadow, if the access is provably inside it."""
    match instruction.operands[position]:
        case Address(PtxVariable(space="param") as variable, offset) if (
            0 <= offset <= variable.size - access_bytes(instruction)
        ):
            if variable in code.frame.offsets:
                offset += code.frame.offsets[variable]
                return code.in_frame(offset), code.in_frame(offset, "local_shadow")
            if position:
                return code.b.add(code.parameters, WORD(code.layout.parameters[variable] + offset)), None
    return None


def _arguments(code: KernelBuilder, instruction: Instruction, position: int, flags: int) -> list[Value]:
    b, address = code.b, code.value(instruction.operands[position], "u64")
    small = b.and_(b.lshr(address, WORD(s.SMALL_SHIFT)), WORD(s.SMALL_REGIONS - 1))
    large = b.and_(b.lshr(address, WORD(s.LARGE_SHIFT)), WORD(s.REGIONS - 1))
    if instruction.space == "generic":
        region = b.select(b.is_set(large), large, small)
    else:
        region = large if instruction.space in ("global", "const") else small
    tag = code.access_numbers[instruction] << s.NUMBER_SHIFT | flags
    return [code.launch, code.regions, code.unwatched, region, address, WORD(instruction.site), WORD(tag)]


def _with_address(code: KernelBuilder, instruction: Instruction, position: int, shadow: Value) -> Value:
    """What is read or written at an undefined address is undefined."""
    undefined = code.any_undefined(registers(instruction.operands[position]))
    return code.b.select(undefined, ones(shadow.type), shadow)


def _load(code: KernelBuilder, instruction: Instruction, position: int, flags: int) -> tuple[Value, Value]:
    helper = _helper(code, "load", access_bytes(instruction))
    both = code.b.call(helper, _arguments(code, instruction, position, flags))
    return code.b.extract_value(both, 0), _with_address(
        code, instruction, position, code.b.extract_value(both, 1)
    )


def _store(
    code: KernelBuilder, instruction: Instruction, position: int, flags: int, value: Value, shadow: Value
) -> None:
    arguments = [
        *_arguments(code, instruction, position, flags),
        value,
        _with_address(code, instruction, position, shadow),
    ]
    code.b.call(_helper(code, "store", access_bytes(instruction)), arguments)


def _helper(code: KernelBuilder, action: str, size: int) -> Value:
    """The function for every load or store of this size. Anything unusual goes to the runtime."""
    name, kind, stores = f"{action}.{size}", ir.IntType(8 * size), action == "store"
    if name in code.module.globals:
        return code.module.globals[name]
    pair = ir.LiteralStructType([kind, kind])
    parameters = [WORD] * 7 + [kind, kind] * stores
    function = ir.Function(code.module, ir.FunctionType(ir.VoidType() if stores else pair, parameters), name)
    function.linkage = "internal"
    function.attributes.add("alwaysinline" if code.layout.access_count <= MAX_INLINED else "noinline")
    launch, regions, unwatched, number, address, site, tag, *stored = function.args
    b, inside, plain, slow = (IrBuilder(function.append_basic_block()) for _ in range(4))

    region = b.add(regions, b.mul(number, WORD(s.REGION.itemsize)))
    prefix = "write_" * stores
    offset = b.sub(address, b.get(region, s.REGION, f"{prefix}start"))
    reach = b.and_(b.get(region, s.REGION, f"{prefix}size"), unwatched)
    if not stores:
        reach = b.or_(reach, b.get(region, s.REGION, "read_only_size"))
    # Rotating right turns a misaligned or negative offset into a huge index. So one comparison catches those,
    # as well as an offset past the end.
    shift = WORD(size.bit_length() - 1)
    is_inside = b.icmp_unsigned("<", b.intrinsic("fshr", offset, offset, shift), b.lshr(reach, shift))
    b.cbranch(is_inside, inside.block, slow.block).set_weights([99, 1])

    data, shadow = (inside.add(inside.get(region, s.REGION, plane), address) for plane in ("data", "shadow"))
    mask = stored[1] if stores else inside.read(shadow, kind) if code.tracks_unwritten else kind(0)
    inside.cbranch(inside.is_set(mask), slow.block, plain.block).set_weights([1, 99])

    scratch = slow.get(launch, s.LAUNCH, "scratch")
    for content, at in zip(stored, (0, s.SCRATCH_MASK), strict=False):
        slow.write(content, scratch, at)
    slow.external(f"upmass_{action}", ir.VoidType(), launch, number, address, WORD(size), site, tag)
    if stores:
        plain.write(stored[0], data)
        if code.tracks_unwritten:
            plain.write(kind(0), shadow)
        plain.ret_void()
        slow.ret_void()
    else:
        plain.ret(plain.insert_value(pair([0, 0]), plain.read(data, kind), 0))
        both = slow.insert_value(pair([0, 0]), slow.read(scratch, kind), 0)
        slow.ret(
            slow.insert_value(both, slow.read(scratch, kind, s.SCRATCH_MASK), 1)
            if code.tracks_unwritten
            else both
        )
    return function
