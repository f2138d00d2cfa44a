"""The three calls that a learner makes: check, hint and solution."""

import inspect
from typing import Any

from lgkit._text import suggest
from lgkit.workshop._endless import EndlessLoop, loops_limited
from lgkit.workshop._exercises import EXERCISES
from lgkit.workshop._expect import describe
from lgkit.workshop._notebooks import solved
from lgkit.workshop._report import Point, Report
from lgkit.workshop._trial import Exercise, Stumble


def check(exercise: str, *work: Any) -> Report:
    """Run your work on an exercise, and report what is right, what is wrong and where to look.

    Args:
        exercise: The exercise's number, such as "1.2".
        *work: What the exercise asks for, such as a function or a graph. The call in the notebook
            names each one.

    Returns:
        A `Report`. If a run of your graph went wrong, its `debug()` opens that run.
    """
    found = _find(exercise)
    wanted = list(inspect.signature(found.points).parameters)
    if len(work) != len(wanted):
        raise TypeError(f'Call it as check("{found.number}", {", ".join(wanted)}).')
    points: list[Point] = []
    try:
        with loops_limited():
            for point in found.points(*work):
                points.append(point)
    except Stumble as stumble:
        points.append(stumble.point)
    except EndlessLoop as loop:
        seen = f"A loop in {loop.function} went round thousands of times, so the check stopped it."
        look = "the loop's way out. An `except` around `interrupt` swallows the pause"
        points.append(Point(False, "Your code comes to an end", seen, look))
    except Exception as error:
        seen = f"Your code raised nothing, but the check failed on its result:\n{describe(error)}"
        points.append(Point(False, "The check can read your work", seen, "what your code gives"))
    return Report(found.number, tuple(points))


def hint(exercise: str) -> None:
    """Print a hint for an exercise.

    Args:
        exercise: The exercise's number, such as "1.2".
    """
    print(_find(exercise).hint)


def solution(exercise: str) -> None:
    """Print an exercise's cell with its solution filled in.

    Args:
        exercise: The exercise's number, such as "1.2".
    """
    print(solved(_find(exercise).number))


def _find(exercise: object) -> Exercise:
    number = str(exercise).strip()
    if number not in EXERCISES:
        lesson = [name for name in EXERCISES if name.split(".")[0] == number.split(".")[0]]
        raise ValueError(f"There is no exercise {number!r}. {suggest(number, lesson or EXERCISES)}")
    return EXERCISES[number]
