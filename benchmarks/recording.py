"""Record and replay chats of growing length: `python -m benchmarks.recording`."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from lgkit.models import ScriptedChatModel, recorded


def seconds(path, live, questions):
    began = time.process_time()
    model, chat = recorded(path, live), []
    for question in questions:
        chat.append(("human", question))
        chat.append(model.invoke(chat))
    return time.process_time() - began


def measure(turns):
    """Return the file's megabytes, and the seconds to record it and to replay a copy."""
    questions = [os.urandom(250).hex() for _ in range(turns)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "replies.json")
        recording = seconds(path, ScriptedChatModel("ok"), questions)
        replay = seconds(shutil.copy(path, Path(folder, "copy.json")), None, questions)
        return path.stat().st_size / 1e6, recording, replay


if __name__ == "__main__":
    print("| Turns | File, MB | Record, s | Replay, s |\n|--:|--:|--:|--:|")
    for turns in 15, 150:
        size, recording, replay = map(min, zip(*(measure(turns) for _ in range(3)), strict=True))
        print(f"| {turns} | {size:.2f} | {recording:.2f} | {replay:.2f} |")
