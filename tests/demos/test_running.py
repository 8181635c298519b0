"""`demos run`, on recordings and live, and a lab's own actions from import to robot."""

import json
import socket
import struct
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import wavfile

from wherenext.cli import main
from wherenext.demos import Agent


@contextmanager
def served(*parts):
    """A stream on loopback. Each part is bytes to send, or something to call."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)

        def serve():
            with server.accept()[0] as client:
                for part in parts:
                    client.sendall(part) if isinstance(part, bytes) else part(client)

        thread = Thread(target=serve)
        thread.start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"
        thread.join()


def lines(printed):
    return [json.loads(line) for line in printed.splitlines()]


def test_a_live_stream_gives_a_line_of_json_for_each_decision(wherenext, run, acted, write_film):
    write_film("a.ts", acted(14, (5, 7, "wave")))
    with served(Path("a.ts").read_bytes()) as address:
        said = lines(wherenext("demos", "run", run, address, "--deadline=4", "--voice=0"))
    assert [own["action"] for own in said] == ["prompt", "reward", "greet", "prompt", None]
    assert [own["episode"] for own in said] == [1, 1, 2, 2, 2]
    assert 5 < said[1]["time"] < 7
    assert (said[0]["streams"], said[-1]["reason"]) == (["camera", "microphone"], "every source has ended")


def test_a_line_comes_while_the_stream_goes_on_and_a_break_is_no_clean_end(run, acted, write_film, capsys):
    write_film("a.ts", acted(6, (2, 4, "wave")))
    printed = []

    def break_off_after_a_line(client):
        due = time.monotonic() + 25
        while not printed and time.monotonic() < due:
            time.sleep(0.05)
        printed.append("broken")
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    robot = SimpleNamespace(write=printed.append, flush=lambda: None)
    with served(Path("a.ts").read_bytes(), break_off_after_a_line) as address, redirect_stdout(robot):
        assert main(["demos", "run", str(run), address, "--pause=60"]) == 1
    assert printed[0] != "broken"
    reward, last = lines("".join(own for own in printed if own != "broken"))
    assert (reward["action"], last["action"], "broken off" in last["reason"]) == ("reward", None, True)


def test_a_stream_that_stalls_is_a_dead_sensor(wherenext, run, acted, write_film):
    write_film("a.ts", acted(2))
    with served(Path("a.ts").read_bytes(), lambda _: time.sleep(4)) as address:
        (said,) = lines(wherenext("demos", "run", run, address, "--deadline=4.6", "--once"))
    assert (said["action"], said["streams"], "no sensor" in said["reason"]) == (None, [], True)


def test_a_camera_and_a_microphone_are_read_together(wherenext, run):
    """FFmpeg's own generators stand in for the devices."""
    devices = "--camera=lavfi:color=size=64x48,realtime", "--microphone=lavfi:anullsrc=cl=stereo,arealtime"
    (said,) = lines(wherenext("demos", "run", run, *devices, "--deadline=1", "--prompts=0", "--voice=0", "--once"))
    assert (said["action"], said["streams"]) == ("end", ["camera", "microphone"])
    assert "it has no audio" in wherenext.refusal("demos", "run", run, "--microphone=lavfi:color")
    assert "starts with one of" in wherenext.refusal("demos", "run", run, "file:///a.mp4")
    assert "name a recording" in wherenext.refusal("demos", "run", run)


def test_a_stream_that_is_no_video_is_named_without_its_password(run, capsys):
    with served(b"hello") as address:
        assert main(["demos", "run", str(run), address.replace("//", "//ann:secret@")]) == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"error: {address}: it can't be opened")


def test_every_episode_of_a_video_is_played_beside_the_demonstrators(wherenext, run, acted, write_film):
    write_film("a.mkv", acted(16, (2, 4, "wave"), (11, 13, "wave")))
    unmarked = wherenext.json("demos", "run", run, "a.mkv")
    Path("a.csv").write_text("time,action\n1,greet\n4,reward\n9,greet\n13,reward\n")
    marked = wherenext.json("demos", "run", run, "a.mkv")
    for played in (unmarked, marked):
        assert [(own["episode"], own["action"]) for own in played["decisions"]] == [(1, "reward"), (2, "reward")]
        assert [own["seconds"] for own in played["decisions"]] == pytest.approx([3, 12], abs=1)
    assert [(own["episode"], own["seconds"]) for own in marked["demonstrated"]] == [(1, 4), (2, 13)]
    assert "Episode 2" in Path(marked["report"]).read_text()
    assert wherenext.json("demos", "run", run, "a.mkv", "--episode=2")["decisions"] == marked["decisions"][1:]
    Path("log.csv").write_text("čas,krok\n1,greet\n4,reward\n9,greet\n13,reward\n", encoding="cp1250")
    own_table = "--table=log.csv", "--encoding=cp1250", "--column=time=čas", "--column=action=krok"
    assert wherenext.json("demos", "run", run, "a.mkv", "--episode=2", *own_table)["demonstrated"][0]["seconds"] == 13
    assert "only 2 episodes" in wherenext.refusal("demos", "run", run, "a.mkv", "--episode=3")
    Path("a.csv").write_text("time,action\n1,greet\n4,reward\n")
    assert "No episode is marked at 4-16 s" in " ".join(wherenext.json("demos", "run", run, "a.mkv")["notices"])


def test_the_recorded_robots_voice_is_no_response_even_while_the_agent_is_still_waiting(wherenext, run, cast):
    """The robot speaks for 4 s at its greeting and at its prompt, which comes before the agent's."""
    Path("a.csv").write_text("time,action\n0,greet\n5,prompt\n11,end\n")
    words, decisions = np.resize(np.concatenate(cast.speech), 32_000), []
    for level in (0, 0.1):
        sound = np.random.default_rng(0).normal(0, 0.003, 96_000)
        for start in (0, 40_000):
            sound[start : start + 31_500] += level * words[:31_500] / words.std()
        wavfile.write("a.wav", 8000, sound.astype(np.float32))
        decisions.append(wherenext.json("demos", "run", run, "a.wav", "--voice=4")["decisions"][0])
    assert [own["action"] for own in decisions] == ["prompt", "prompt"]
    assert decisions[1]["values"] == pytest.approx(decisions[0]["values"], abs=1e-5)


def test_it_learns_a_labs_own_actions_and_what_it_does_when_nothing_happens(wherenext, acted, write_film):
    """A wave gets a wave, and the episode goes on. Jacks get a cheer. Nothing gets a beckon, and then a shrug.

    After a second wave everyone goes on to jacks, which must not teach it to cheer someone who then does nothing.
    """
    scripts = [["wave_back", "cheer"], ["beckon", "shrug"], ["cheer"], ["wave_back", "beckon", "shrug"]]
    scripts += [["beckon", "cheer"], ["beckon", "wave_back", "cheer"], ["wave_back", "wave_back", "cheer"]]
    rng = np.random.default_rng(0)
    for name in ("ann", "bob", "cy"):
        now, moves, rows = 0, [], ["time,action"]
        for action in (action for own in rng.permutation(len(scripts)) for action in scripts[own]):
            now += {"beckon": 2, "shrug": 4}.get(action, 3)
            moves += [(now - 2, now - 1, move)] if (move := {"wave_back": "wave", "cheer": "jack"}.get(action)) else []
            rows.append(f"{now},{action}")
        Path(name).mkdir()
        write_film(f"{name}/a.mkv", acted(now, *moves))
        Path(name, "a.csv").write_text("\n".join(rows))
    own = "--actions=wave_back,cheer,beckon,shrug", "--ending=cheer,shrug", "--set=voice=0", "--ignore=note"
    wherenext("demos", "import", "ann", "bob", "cy", *own, "--out=set")
    trained = wherenext.json("demos", "train", "set", "--preset=tiny", "--set=hold_out_test=false", "--out=run")
    assert trained["without_response"] == ["beckon", "shrug"]
    write_film("new.mkv", acted(5, (2, 3, "jack")))
    Path("new.csv").write_text("time,action\n0,note\n1,greet\n4,cheer\n")
    assert [own["action"] for own in wherenext.json("demos", "run", "run", "new.mkv")["demonstrated"]] == ["cheer"]

    def decisions(film, **options):
        agent = Agent("run", **options)
        for number, frame in enumerate(film):
            agent.tell(number / 25, frame)
            agent.ask()
        return [(own.action, own.seconds) for own in agent.result()]

    assert decisions(acted(8)) == [("beckon", 2), ("shrug", 6)]
    assert decisions(acted(8), prompts=0) == [("shrug", 4)]
    busy = decisions(acted(9, (1, 4, "wave"), (6, 8, "jack")), deadline=9)
    assert [action for action, _ in busy] == ["wave_back", "cheer"]  # one answer to a long wave
    assert [seconds for _, seconds in busy] == pytest.approx([1.6, 6.6], abs=0.6)
    lapsed = [action for action, _ in decisions(acted(18, (1, 2, "wave"), (5, 6, "wave")), deadline=5)]
    assert lapsed[:2] == ["wave_back"] * 2
    assert {"beckon", "shrug"} >= set(lapsed[2:]) != set()


def test_speech_on_either_channel_is_heard(run, cast):
    words = np.resize(np.concatenate(cast.speech), 16_000)
    sound = np.random.default_rng(0).normal(0, 0.003, (32_000, 2))
    sound[8000:24_000, 1] += 0.1 * words / words.std()
    agent = Agent(run, voice=0)
    for start in range(0, len(sound), 800):
        agent.tell(start / 8000, audio=sound[start : start + 800], rate=8000)
    assert agent.ask() == "reward"
