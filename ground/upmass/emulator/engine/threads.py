"""LLVM IR that starts, suspends and resumes a kernel's threads, for the scheduler."""

from upmass.emulator.engine import state as s

LEAVE = "call void @leave()\n  unreachable"


def word(number: int) -> str:
    return f"getelementptr (i64, ptr @state, i64 {number})"


def field(number: int) -> str:
    """Sets %field to that word of the running thread's slot."""
    return f"%field = call ptr @field(i64 {number})"


def common(scheduler: str, shared_arrays: dict[str, int]) -> str:
    """The state, the way in, and garbage for each block's shared memory (sizes in bytes, by name)."""
    declarations = "\n".join(f'@"{name}" = external global i8' for name in shared_arrays)
    poison = "\n".join(
        f'call void @llvm.memset.p0.i64(ptr @"{name}", i8 {s.GARBAGE - 256}, i64 {size}, i1 false)'
        for name, size in shared_arrays.items()
    )
    return f"""
    @state = global [{s.WORDS} x i64] zeroinitializer
    @dynamic_shared = global [{s.MAX_SHARED_BYTES} x i8] zeroinitializer, align 16
    {declarations}
    declare i32 @"{scheduler}"(ptr, ptr)
    declare void @call_kernel()

    define void @launch() {{
      %nothing = alloca ptr
      call i32 @"{scheduler}"(ptr %nothing, ptr @state)
      ret void
    }}

    define i32 @poison_shared_memory(ptr %nothing) {{
      {poison}
      %size = load i64, ptr {word(s.DYNAMIC_SHARED_BYTES)}
      call void @llvm.memset.p0.i64(ptr @dynamic_shared, i8 {s.GARBAGE - 256}, i64 %size, i1 false)
      ret i32 0
    }}

    define ptr @field(i64 %field) {{
      %thread = load i64, ptr {word(s.THREAD)}
      %pointer = getelementptr [{s.SLOT_WORDS} x i64], ptr {word(s.SLOTS)}, i64 %thread, i64 %field
      ret ptr %pointer
    }}
    """


INDEPENDENT_THREADS = """
define i32 @start_thread(ptr %nothing) {
  call void @call_kernel()
  ret i32 0
}
"""

_NOTE_WAIT = "\n".join(
    f"%{name}.wide = zext i32 %{name} to i64\n%{name}.field = call ptr @field(i64 {number})\n"
    f"store i64 %{name}.wide, ptr %{name}.field"
    for name, number in (
        ("status", s.STATUS),
        ("mask", s.MASK),
        ("value", s.VALUE),
        ("operand", s.OPERAND),
        ("clamp", s.CLAMP),
    )
)

# LLVM suspends only in the coroutine's own body. So @wait marks the way out with @leave, and once
# everything is inlined into @thread, the backend turns each mark into a jump to %suspended.
COOPERATING_THREADS = f"""
@frames = global ptr null
declare ptr @malloc(i64)
declare void @leave()

define void @thread() presplitcoroutine {{
entry:
  %id = call token @llvm.coro.id(i32 16, ptr null, ptr null, ptr null)
  %needed = call i64 @llvm.coro.size.i64()
  %padded = add i64 %needed, 15
  %size = and i64 %padded, -16
  %frames = load ptr, ptr @frames
  %first = icmp eq ptr %frames, null
  br i1 %first, label %allocate, label %begin
allocate:
  %total = mul i64 %size, {s.MAX_THREADS}
  %memory = call ptr @malloc(i64 %total)
  store ptr %memory, ptr @frames
  br label %begin
begin:
  %base = load ptr, ptr @frames
  %number = load i64, ptr {word(s.THREAD)}
  %offset = mul i64 %size, %number
  %frame = getelementptr i8, ptr %base, i64 %offset
  %handle = call ptr @llvm.coro.begin(token %id, ptr %frame)
  %handle.field = call ptr @field(i64 {s.HANDLE})
  store ptr %handle, ptr %handle.field
  call void @call_kernel()
  {field(s.STATUS)}
  store i64 {s.DONE}, ptr %field
  br label %suspended
suspended:
  call i1 @llvm.coro.end(ptr %handle, i1 false, token none)
  ret void
}}

define {{i32, i1}} @wait(i32 %status, i32 %mask, i32 %value, i32 %operand, i32 %clamp) {{
  {_NOTE_WAIT}
  %place = load i64, ptr {word(s.PLACE)}
  %place.field = call ptr @field(i64 {s.WAITING_PLACE})
  store i64 %place, ptr %place.field
  %how = call i8 @llvm.coro.suspend(token none, i1 false)
  switch i8 %how, label %away [i8 0, label %back]
away:
  {LEAVE}
back:
  %result.field = call ptr @field(i64 {s.RESULT})
  %result.wide = load i64, ptr %result.field
  %result = trunc i64 %result.wide to i32
  %flag.field = call ptr @field(i64 {s.FLAG})
  %flag.wide = load i64, ptr %flag.field
  %flag = trunc i64 %flag.wide to i1
  %half = insertvalue {{i32, i1}} poison, i32 %result, 0
  %answer = insertvalue {{i32, i1}} %half, i1 %flag, 1
  ret {{i32, i1}} %answer
}}

define i32 @start_thread(ptr %nothing) {{
  call void @thread()
  ret i32 0
}}

define i32 @resume_thread(ptr %nothing) {{
  {field(s.HANDLE)}
  %handle = load ptr, ptr %field
  call void @llvm.coro.resume(ptr %handle)
  ret i32 0
}}
"""
