"""The check and the hint of every exercise. Its text and its solution are in its notebook."""

from lgkit.workshop._exercises import (
    agents,
    basics,
    bug_hunt,
    control,
    help_desk,
    memory,
    service,
    teams,
    testing,
    tools,
)
from lgkit.workshop._trial import Exercise

_LESSONS = (basics, tools, control, memory, teams, help_desk, bug_hunt, service, agents, testing)
EXERCISES = {
    found.number: found
    for lessons in _LESSONS
    for found in vars(lessons).values()
    if isinstance(found, Exercise)
}
