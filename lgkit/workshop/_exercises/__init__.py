"""The check and the hint of every exercise. Its text and its solution are in its notebook."""

from lgkit.workshop._exercises import (
    basics,
    bug_hunt,
    control,
    help_desk,
    memory,
    service,
    teams,
    tools,
)
from lgkit.workshop._trial import Exercise

EXERCISES = {
    found.number: found
    for lessons in (basics, tools, control, memory, teams, help_desk, bug_hunt, service)
    for found in vars(lessons).values()
    if isinstance(found, Exercise)
}
