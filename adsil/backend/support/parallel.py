"""`call {parallel}`: cuts a loop into chunks, has threads run them, and joins their results.

The cuts depend on sizes alone and the joins go in order, so the number of threads changes no bit.
"""

from __future__ import annotations

from adsil.backend.support.arrays import edge, element_count, is_dense
from adsil.backend.support.blocks import fill_words, free_all
from adsil.backend.support.contexts import fail, spend
from adsil.backend.support.helpers import (
    MOST_THREADS,
    context_of_helper,
    hold_helpers,
    is_at_work,
    let_helpers_go,
    offer,
    wait_for_helpers,
)
from adsil.backend.support.language import WORD, Record, Words, address_of, exported, stack
from adsil.backend.support.pacing import History, Pace, note_time
from adsil.backend.support.pool import give, take
from adsil.backend.support.primitives import (
    LANES,
    bits_of,
    call_compiled,
    call_hook,
    compare_and_swap,
    fetch_and_min,
    from_bits,
    leading_zeros,
    load_float,
    load_lanes,
    load_shared,
    memcpy,
    now,
    store_float,
    store_lanes,
    to_word,
)
from adsil.backend.support.records import FUEL, MAX_DETAILS, NO_DERIVATIVE, Array, Block, Context
from adsil.ir.ops.control import JOINS, LONG_LOOP

_LONG = float(LONG_LOOP)
_WAKING_WORK = 16 * LONG_LOOP  # shorter loops only follow such a one, to where it left their data
_SURE_WORK = 64 * _WAKING_WORK  # so long that threads are not put on trial
_CHUNK_WORK = 2 * LONG_LOOP  # the least, where there are more than a few chunks
_FEW_CHUNKS = 8
_PATIENCE = 200_000  # nanoseconds
_MOST_CHUNKS = MOST_THREADS
_ALIGNMENT = 64  # iterations, so that only the last chunk of a vector loop has a remainder
_SHORT = 8  # the same, for a shorter chunk
_COPY_WORK = 256  # that the loop must do for each element of a private copy
_MOST_COPIED = 1 << 23  # elements
_LINE = Block.BYTES  # of the cache
_ADD, _MIN, _MAX, _AND, _OR = map(JOINS.index, ("add", "min", "max", "and", "or"))
_START, _STOP, _WORK, _CARRIED = range(4)  # a chunk's first parameters
_INTERRUPTED = -1  # instead of the first chunk that failed


class _Plan(History):
    """The call's attributes. A join follows for each result, then an `_Operand` for each array
    that is copied, and for each of the pairs that must lie apart."""

    pace: Pace
    no_memory: int  # a site
    argument_words: int
    joined: int
    copied: int
    paired: int
    reach: int
    grain: int  # iterations that run together, so that a shorter chunk would be scalar


class _Operand(Record):
    first_word: int  # among the arguments
    axes: int
    element_bytes: int


class _Job(Record):
    """One run of a loop. For each chunk, the context that has claimed it follows."""

    first_failure: int
    chunk_code: int
    plan: _Plan
    arguments: Words
    chunks: int
    chunk_length: int
    frames: int  # for each chunk: its arguments, its results and its copies
    frame_bytes: int
    phase: int
    phases: int
    workers: int
    caller: Context
    caller_poll: int


@exported
def run_parallel(context: Context, code: int, arguments: Words, results: Words, plan: _Plan) -> int:
    """True on failure."""
    if from_bits(arguments[_WORK]) >= _LONG:
        return _run_long(context, code, arguments, results, plan)
    return call_compiled(code, context, arguments, results)


def _run_long(context: Context, code: int, arguments: Words, results: Words, plan: _Plan) -> int:
    job, work = _Job(stack(_Job.BYTES + _MOST_CHUNKS * WORD)), to_word(from_bits(arguments[_WORK]))
    job.chunk_code, job.plan, job.arguments, job.caller = code, plan, arguments, context
    _cut(job, work)
    if job.chunks > 1 and work >= _WAKING_WORK and not context.threads:
        context.threads, context.loop_end = call_hook(context.threads_hook, context), now()
        if not context.threads:
            return True
    spend(context, work // LANES)
    if job.chunks <= 1:
        return call_compiled(code, context, arguments, results)
    block = take(context, job.chunks * job.frame_bytes)
    if not block:
        fail(context, plan.no_memory, job.chunks * job.frame_bytes, 0)
        return True
    job.frames = block + Block.BYTES
    is_paced = context.threads > 1 and work < _SURE_WORK
    failed = _run_chunks(job, 1 if is_paced and plan.pace.is_alone else context.threads)
    if not failed:
        _join(job, results)
    give(context, block)
    start, context.loop_end = context.loop_end, now()
    if is_paced:
        note_time(plan.pace, plan, work, context.loop_end - start)
    return failed


def _operand(plan: _Plan, number: int) -> _Operand:
    return _Operand(plan + _Plan.BYTES + plan.joined * WORD + number * _Operand.BYTES)


def _array(plan: _Plan, arguments: int, number: int) -> Array:
    return Array(arguments + _operand(plan, number).first_word * WORD)


def _size(job: _Job, number: int) -> int:
    return element_count(_array(job.plan, job.arguments, number), _operand(job.plan, number).axes)


def _is_dense(job: _Job, number: int) -> int:
    return is_dense(_array(job.plan, job.arguments, number), _operand(job.plan, number).axes)


def _edge(job: _Job, number: int, is_upper: int) -> int:
    array, operand = _array(job.plan, job.arguments, number), _operand(job.plan, number)
    return edge(array, operand.axes, operand.element_bytes, is_upper)


def _are_apart(job: _Job, a: int, b: int) -> int:
    if _operand(job.plan, a).first_word == _operand(job.plan, b).first_word:
        return _is_dense(job, a)
    return _edge(job, a, True) <= _edge(job, b, False) or _edge(job, b, True) <= _edge(
        job, a, False
    )


def _cut(job: _Job, work: int) -> None:
    """A power of two of chunks or just under, which most numbers of threads divide."""
    plan, count, copied = job.plan, job.arguments[_STOP] - job.arguments[_START], 0
    most = max(min(work // _CHUNK_WORK, _MOST_CHUNKS), min(work // (LONG_LOOP // 4), _FEW_CHUNKS))
    most = min(most, count // (plan.reach + 1))
    for number in range(plan.copied):
        copied += _size(job, number)
        most = most if _is_dense(job, number) else 1
    for number in range(plan.copied, plan.copied + plan.paired, 2):
        most = most if _are_apart(job, number, number + 1) else 1
    if copied:
        most = min(most, 1 + min(work // _COPY_WORK, _MOST_COPIED) // copied)
    job.chunks, job.phases = 1, 2 if plan.reach else 1
    if most > job.phases:
        length = (count - 1) // (1 << (63 - leading_zeros(most))) + 1
        unit = _ALIGNMENT if length > 8 * _ALIGNMENT else _SHORT if length > _SHORT else plan.grain
        length = (length + unit - 1) & -unit
        job.chunk_length, job.chunks = length, (count - 1) // length + 1
        words = plan.argument_words + plan.joined + copied
        job.frame_bytes = (words * WORD + 2 * _LINE - 1) & -_LINE


def _run_chunks(job: _Job, threads: int) -> int:
    """Where neighbours add to the same elements, the even chunks all end before the odd begin."""
    context = job.caller
    helpers = hold_helpers(min(threads, job.chunks // job.phases) - 1)
    job.first_failure, job.workers, job.caller_poll = job.chunks, helpers + 1, context.poll_hook
    fill_words(job + _Job.BYTES, job.chunks, 0)
    for seat in range(job.workers):
        worker = context_of_helper(seat - 1) if seat else context
        worker.job, worker.seat, worker.poll_hook = job, seat, address_of(_poll)
        worker.tape_room = context.tape_room
    for phase in range(job.phases):
        job.phase = phase
        if helpers:
            offer(helpers, address_of(_help))
        _work(context)
        wait_for_helpers(helpers, address_of(_poll), context)
    context.poll_hook = job.caller_poll
    if job.first_failure == _INTERRUPTED:
        context.site = 0
    elif job.first_failure < job.chunks:
        worker = Context(Words(job + _Job.BYTES)[job.first_failure])
        if worker != context:
            context.site = worker.site
            memcpy(context.details, worker.details, MAX_DETAILS * WORD)
    if helpers:
        let_helpers_go()
    return job.first_failure < job.chunks


def _help(context: Context) -> int:
    context.fuel = FUEL
    _work(context)
    free_all(context)
    return False


def _work(context: Context) -> None:
    """Each has a part of its own, whose data its cache may still hold from the last loop.

    To move that costs more than a short wait, so it is slow to take from another that is at work.
    """
    job = _Job(context.job)
    for chunk in range(_first_chunk(job, context.seat), _first_chunk(job, context.seat + 1)):
        _claim(context, chunk)
    end = now() + _PATIENCE
    for step in range(1, job.workers):
        seat = (context.seat + step) % job.workers
        first, chunk = _first_chunk(job, seat), _first_chunk(job, seat + 1)
        while chunk > first:
            chunk -= 1
            while _is_open(job, chunk) and is_at_work(seat) and now() < end:
                continue
            _claim(context, chunk)


def _first_chunk(job: _Job, seat: int) -> int:
    return seat * job.chunks // job.workers


def _is_open(job: _Job, chunk: int) -> int:
    is_due = chunk % job.phases == job.phase and chunk <= _first_failure(job)
    return is_due and not load_shared(job + _Job.BYTES + chunk * WORD)


def _claim(context: Context, chunk: int) -> None:
    job = _Job(context.job)
    if _is_open(job, chunk) and compare_and_swap(job + _Job.BYTES + chunk * WORD, 0, context):
        context.chunk = chunk
        frame = _prepare(job, chunk)
        if call_compiled(job.chunk_code, context, frame, frame + job.plan.argument_words * WORD):
            fetch_and_min(job, chunk)


def _first_failure(job: _Job) -> int:
    return load_shared(job)


def _poll(context: Context) -> int:
    """A chunk ends at Ctrl-C, and once an earlier one has failed."""
    job = _Job(context.job)
    listens = context == job.caller and _first_failure(job) != _INTERRUPTED
    if listens and call_hook(job.caller_poll, context):
        fetch_and_min(job, _INTERRUPTED)
    return _first_failure(job) < context.chunk


def _prepare(job: _Job, chunk: int) -> Words:
    """The first chunk carries on the caller's sums and arrays. The others begin from nothing."""
    plan, frame = job.plan, Words(job.frames + chunk * job.frame_bytes)
    memcpy(frame, job.arguments, plan.argument_words * WORD)
    frame[_START] += chunk * job.chunk_length
    frame[_STOP] = frame[_START] + min(frame[_STOP] - frame[_START], job.chunk_length)
    if chunk:
        for number in range(plan.joined):
            if Words(plan + _Plan.BYTES)[number] == _ADD:
                frame[_CARRIED + number] = NO_DERIVATIVE
        room = frame + (plan.argument_words + plan.joined) * WORD
        for number in range(plan.copied):
            _array(plan, frame, number).data = room
            fill_words(room, _size(job, number), NO_DERIVATIVE)
            room += _size(job, number) * WORD
    return frame


def _join(job: _Job, results: Words) -> None:
    plan = job.plan
    memcpy(results, job.frames + plan.argument_words * WORD, plan.joined * WORD)
    for chunk in range(1, job.chunks):
        frame = Words(job.frames + chunk * job.frame_bytes)
        for number in range(plan.joined):
            how, part = Words(plan + _Plan.BYTES)[number], frame[plan.argument_words + number]
            results[number] = _joined(how, results[number], part)
        for number in range(plan.copied):
            array, copy = _array(plan, job.arguments, number), _array(plan, frame, number)
            _add_to(array.data, copy.data, _size(job, number))


def _joined(how: int, first: int, second: int) -> int:
    a, b = from_bits(first), from_bits(second)
    if how == _ADD:
        return bits_of(a + b)
    if how == _MIN:
        return second if b != b or b < a else first
    if how == _MAX:
        return second if b != b or b > a else first
    return first & second if how == _AND else first | second if how == _OR else second


def _add_to(target: int, source: int, count: int) -> None:
    whole = (count & -LANES) * WORD
    for at in range(0, whole, LANES * WORD):
        store_lanes(target + at, load_lanes(target + at) + load_lanes(source + at))
    for at in range(whole, count * WORD, WORD):
        store_float(target + at, load_float(target + at) + load_float(source + at))
