"""The kernels that steer a program. Those that take `step` read their own words through it."""

from nnrun.backends.cpu.kernels.language import (
    Strided,
    Words,
    call_step,
    exact,
    flush_denormals,
    read_clock,
    set_float_mode,
    words_at,
)


@exact
def follow(words: Words, position: int) -> int:
    """Run steps until one hands over to Python or has no kernel. Returns that step's position."""
    while words[position]:
        distance = call_step(words, position)
        if not distance:
            break
        position += distance
    return position


@exact
def run(step: Words) -> int:
    """The first step of every program, which Python calls. Words: where to begin."""
    # Decaying state turns denormal, and on many CPUs that is a hundred times slower.
    callers_mode = flush_denormals()
    position: int = follow(step, step[1])
    set_float_mode(callers_mode)
    return position


@exact
def advance(step: Words) -> int:
    """The end of a counted loop: moves the addresses in its body on by an iteration, or after the last, back.

    Words: iterations done, iterations in all, distance to the body, pause mask, number of further words, and then
    pairs of an address's distance and its step.
    """
    done = step[1] + 1
    count = step[2]
    end = 6 + step[5]
    finished = done == count
    factor = 1 - count if finished else 1
    for pair in range(6, end, 2):
        step[step[pair]] += factor * step[pair + 1]
    step[1] = 0 if finished else done
    if finished:
        return int(end)
    return int(step[3]) if done & step[4] else 0


@exact
def jump(step: Words) -> int:
    """Words: the distance."""
    return step[1]


@exact
def choose(if_false: int, if_true: int, flag: Strided) -> int:
    return if_true if flag[0] else if_false


@exact
def count_iteration(step: Words) -> int:
    """Hands over to Python now and then, and past the limit. Words: iterations begun, pause mask, limit."""
    step[1] += 1
    return 4 if step[1] & step[2] != 0 and step[1] <= step[3] else 0


@exact
def restart(step: Words) -> int:
    """Before a loop. Words: the distance to its `count_iteration`."""
    step[step[1] + 1] = 0
    return 2


@exact
def tick(step: Words) -> int:
    """Words: the address of the counts, of which the first is the last reading, and the one to add to."""
    counts = words_at(step[1])
    now = read_clock()
    counts[step[2]] += now - counts[0]
    counts[0] = now
    return 3
