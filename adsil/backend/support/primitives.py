# mypy: disable-error-code="empty-body"
"""What the support code cannot say in its own language: single instructions, and the C library."""

from __future__ import annotations

from time import CLOCK_MONOTONIC

from adsil.backend import machine
from adsil.backend.support.language import WORD, CInt, Lanes, Words, external, primitive, stack
from adsil.backend.support.records import NO_DERIVATIVE

LANES = machine.vector_lanes()

_POINTER = "%p = inttoptr i64 %address to ptr"
_MASK = (
    "%bit = shl i64 1, %count",
    "%bits = sub i64 %bit, 1",
    "%narrow = trunc i64 %bits to i$N",
    "%mask = bitcast i$N %narrow to <$N x i1>",
)


@primitive(_POINTER, "%r = load double, ptr %p", "ret double %r")
def load_float(address: int) -> float: ...


@primitive(_POINTER, "store double %value, ptr %p", "ret void")
def store_float(address: int, value: float) -> None: ...


@primitive(_POINTER, "%r = fptrunc double %value to float", "store float %r, ptr %p", "ret void")
def store_single(address: int, value: float) -> None: ...


@primitive(
    _POINTER,
    "%from = inttoptr i64 %source to ptr",
    "call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %from, i64 %size, i1 false)",
    "ret void",
)
def copy_bytes(address: int, source: int, size: int) -> None:
    """Like `memcpy`, but in line if the size is constant."""


@primitive("%r = bitcast double %value to i64", "ret i64 %r")
def bits_of(value: float) -> int: ...


@primitive("%r = bitcast i64 %bits to double", "ret double %r")
def from_bits(bits: int) -> float: ...


@primitive("%r = sitofp i64 %value to double", "ret double %r")
def to_float(value: int) -> float: ...


@primitive("%r = call i64 @llvm.fptosi.sat.i64.f64(double %value)", "ret i64 %r")
def to_word(value: float) -> int: ...


@primitive("%r = call i64 @llvm.ctlz.i64(i64 %value, i1 false)", "ret i64 %r")
def leading_zeros(value: int) -> int: ...


@primitive(_POINTER, "%r = atomicrmw add ptr %p, i64 %amount monotonic", "ret i64 %r")
def fetch_and_add(address: int, amount: int) -> int: ...


@primitive(_POINTER, "%r = atomicrmw min ptr %p, i64 %value seq_cst", "ret i64 %r")
def fetch_and_min(address: int, value: int) -> int: ...


@primitive(_POINTER, "%r = load atomic i64, ptr %p seq_cst, align 8", "ret i64 %r")
def load_shared(address: int) -> int: ...


@primitive(
    _POINTER,
    "%pair = cmpxchg ptr %p, i64 %expected, i64 %value seq_cst seq_cst",
    "%swapped = extractvalue {i64, i1} %pair, 1",
    "%r = zext i1 %swapped to i64",
    "ret i64 %r",
)
def compare_and_swap(address: int, expected: int, value: int) -> int:
    """True if the word was as expected, and has been replaced."""


@primitive(_POINTER, "%r = call i64 %p(i64 %argument)", "ret i64 %r")
def call_hook(address: int, argument: int) -> int: ...


@primitive(
    _POINTER,
    "%failed = call i1 %p(i64 %context, i64 %arguments, i64 %results)",
    "%r = zext i1 %failed to i64",
    "ret i64 %r",
)
def call_compiled(address: int, context: int, arguments: int, results: int) -> int:
    """Call an IR function. True if it failed."""


@external
def snprintf() -> CInt:
    """It takes varying arguments, so only a primitive can call it."""


def _print(type: str) -> tuple[str, str]:
    return (
        f"call i32 (i64, i64, i64, ...) @snprintf(i64 %at, i64 %room, i64 %form, {type} %value)",
        "ret void",
    )


@primitive(*_print("i64"), needs=snprintf)
def print_word(at: int, room: int, form: int, value: int) -> None: ...


@primitive(*_print("double"), needs=snprintf)
def print_float(at: int, room: int, form: int, value: float) -> None: ...


@primitive(_POINTER, "%r = load $V, ptr %p, align 8", "ret $V %r")
def load_lanes(address: int) -> Lanes: ...


@primitive(_POINTER, "store $V %value, ptr %p, align 8", "ret void")
def store_lanes(address: int, value: Lanes) -> None: ...


@primitive(
    "%nan = fcmp uno $V %value, %value",
    "%bits = bitcast $V %value to <$N x i64>",
    f"%none = icmp eq <$N x i64> %bits, splat (i64 {NO_DERIVATIVE})",
    "%either = or <$N x i1> %nan, %none",
    "%mask = bitcast <$N x i1> %either to i$N",
    "%r = zext i$N %mask to i64",
    "ret i64 %r",
)
def any_nan_or_absent(value: Lanes) -> int: ...


@primitive(
    _POINTER,
    *_MASK,
    "%r = call $V @llvm.masked.load.v$Nf64.p0(ptr align 8 %p, <$N x i1> %mask, $V zeroinitializer)",
    "ret $V %r",
)
def load_first(address: int, count: int) -> Lanes:
    """`count` floats, then zeros."""


@primitive(
    _POINTER,
    *_MASK,
    "call void @llvm.masked.store.v$Nf64.p0($V %value, ptr align 8 %p, <$N x i1> %mask)",
    "ret void",
)
def store_first(address: int, count: int, value: Lanes) -> None: ...


@primitive(
    "%one = insertelement $V poison, double %value, i64 0",
    "%r = shufflevector $V %one, $V poison, <$N x i32> zeroinitializer",
    "ret $V %r",
)
def splat(value: float) -> Lanes: ...


@primitive("%r = call $V @llvm.fmuladd.v$Nf64($V %a, $V %b, $V %c)", "ret $V %r")
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes: ...


@primitive(
    "%r = call reassoc double @llvm.vector.reduce.fadd.v$Nf64(double -0.0, $V %value)",
    "ret double %r",
)
def sum_lanes(value: Lanes) -> float: ...


@external
def aligned_alloc(alignment: int, size: int) -> int: ...
@external
def calloc(count: int, size: int) -> int: ...
@external
def free(address: int) -> None: ...
@external
def mmap(address: int, size: int, protection: int, flags: int, file: int, offset: int) -> int: ...
@external
def mremap(address: int, size: int, new_size: int, flags: int) -> int: ...
@external
def munmap(address: int, size: int) -> CInt: ...
@external
def madvise(address: int, size: int, advice: int) -> CInt: ...
@external
def memcpy(target: int, source: int, size: int) -> int: ...
@external
def memcmp(first: int, second: int, size: int) -> CInt: ...
@external
def memset(target: int, byte: int, size: int) -> int: ...
@external
def fopen(path: int, mode: int) -> int: ...
@external
def fread(target: int, size: int, count: int, file: int) -> int: ...
@external
def fclose(file: int) -> CInt: ...
@external
def strstr(text: int, part: int) -> int: ...
@external
def strlen(text: int) -> int: ...
@external
def atol(text: int) -> int: ...
@external
def clock_gettime(clock: int, time: int) -> CInt: ...
@external
def pthread_self() -> int: ...
@external
def pthread_getcpuclockid(thread: int, clock: int) -> CInt: ...
@external
def pthread_getattr_np(thread: int, attributes: int) -> CInt: ...
@external
def pthread_attr_getstack(attributes: int, lowest: int, size: int) -> CInt: ...
@external
def pthread_attr_destroy(attributes: int) -> CInt: ...
@external
def pthread_create(thread: int, attributes: int, code: int, argument: int) -> CInt: ...
@external
def pthread_join(thread: int, result: int) -> CInt: ...
@external
def pthread_setaffinity_np(thread: int, size: int, cores: int) -> CInt: ...
@external
def pthread_sigmask(how: int, signals: int, before: int) -> CInt: ...
@external
def sigfillset(signals: int) -> CInt: ...
@external
def sched_getaffinity(thread: int, size: int, cores: int) -> CInt: ...
@external
def sched_getcpu() -> CInt: ...
@external
def sem_init(semaphore: int, is_shared: int, value: int) -> CInt: ...
@external
def sem_post(semaphore: int) -> CInt: ...
@external
def sem_wait(semaphore: int) -> CInt: ...
@external
def sem_trywait(semaphore: int) -> CInt: ...
@external
def sem_timedwait(semaphore: int, until: int) -> CInt: ...
@external
def fegetenv(environment: int) -> CInt: ...
@external
def fesetenv(environment: int) -> CInt: ...
@external
def pow(base: float, exponent: float) -> float: ...
@external
def log(x: float) -> float: ...
@external
def floor(x: float) -> float: ...


def now() -> int:
    """In nanoseconds."""
    time = Words(stack(2 * WORD))
    clock_gettime(CLOCK_MONOTONIC, time)
    return time[0] * 1_000_000_000 + time[1]
