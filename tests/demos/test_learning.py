from collections import Counter
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from scipy.io import wavfile
from transformers import ResNetConfig, ResNetModel

from wherenext import InputError
from wherenext.demos import Agent
from wherenext.demos.actions import GREETING
from wherenext.demos.assembly.clips import read_clips
from wherenext.demos.assembly.script import assemble, script, ticks_of
from wherenext.demos.assembly.tasks import TASKS
from wherenext.demos.comparison.scores import Decisions
from wherenext.demos.dataset import Case, Dataset, Episode, Observation
from wherenext.demos.methods.batches import Window
from wherenext.demos.methods.catalogue import METHODS
from wherenext.demos.methods.drqn import q_targets
from wherenext.demos.methods.method import Verdict
from wherenext.demos.methods.waiting import stopping_loss
from wherenext.demos.splits import cross_validation
from wherenext.demos.streams import Sound, Ticker
from wherenext.demos.training import restore
from wherenext.runs.folder import Run


def scene(cast, response, seed=0, earliest=2):
    rng = np.random.default_rng(seed)
    return next(own for own in iter(lambda: cast.observe(response, rng), None) if earliest <= own[2] < earliest + 3)


def stream(agent, film, sound, camera=True, microphone=True, start=1e9, **options):
    """Feeds a live agent at 25 frames a second, and gives what it said besides `wait`."""
    said = []
    for number, frame in enumerate(film):
        chunk = sound[320 * number : 320 * (number + 1)]
        agent.tell(start + number / 25, frame if camera else None, chunk if microphone else None, 8000, **options)
        said.append(agent.ask())
    return [action for action in said if action not in ("wait", None)]


@pytest.mark.parametrize(
    ("response", "lost"), [("wave", {"microphone": False}), ("speech", {"camera": False}), ("both", {})]
)
def test_it_rewards_soon_after_a_response_with_either_sense(run, cast, response, lost):
    (film, sound, onset), agent = scene(cast, response), Agent(run, voice=0)
    assert stream(agent, film, sound, **lost) == ["reward"]
    assert onset < agent.result()[0].seconds < onset + 2
    assert agent.ask() is None


@pytest.mark.parametrize(
    ("prompts", "expected"), [(None, ["prompt", "end"]), (0, ["end"]), (2, ["prompt", "prompt", "end"])]
)
def test_with_no_response_it_prompts_at_each_deadline_up_to_the_limit(run, cast, prompts, expected):
    (film, sound, _), agent = scene(cast, "none"), Agent(run, deadline=3, prompts=prompts)
    assert stream(agent, film[:1].repeat(250, 0), 0 * sound) == expected
    assert [decision.seconds for decision in agent.result()] == [3, 6, 9][: len(expected)]


def test_it_takes_one_thread_so_that_a_busy_core_never_holds_it_up(run, cast, threads_used):
    film, sound, _ = scene(cast, "none")
    stream(Agent(run), film[:25], sound)
    assert threads_used == {1}


def test_it_ignores_its_own_voice(run, cast):
    film, sound, _ = scene(cast, "speech")
    assert stream(Agent(run, voice=0), film[:200], sound, camera=False) == ["reward"]
    assert stream(Agent(run, voice=7), film[:200], sound, camera=False) == []
    assert stream(Agent(run, voice=0), film[:200], sound, camera=False, speaking=True) == []


@pytest.mark.parametrize("voice", [2.5, 2.6])
def test_nothing_is_left_of_a_greeting_that_lasts_to_the_very_end_of_its_time(run, cast, voice):
    hiss, chances = np.random.default_rng(0).normal(0, 0.003, 32_000), []
    for level in (0, 0.1):
        sound, words = hiss.copy(), np.resize(np.concatenate(cast.speech), round(8000 * voice))
        sound[: len(words)] += level * words / words.std()
        agent = Agent(run, deadline=3.8, voice=voice)
        assert stream(agent, [None] * 100, sound) == ["prompt"]
        chances.append(agent.result()[0].values["reward"])
    assert chances[1] == pytest.approx(chances[0], abs=1e-6)


def test_a_microphone_that_was_never_listened_to_is_no_stream(run):
    with pytest.warns(UserWarning, match="hear nothing"):
        agent = Agent(run, deadline=2, voice=2.5)
    assert stream(agent, [None] * 75, np.zeros(24_000)) == []
    assert agent.result()[0][::3] == (None, ())


def test_the_four_action_task(cast):
    episodes = [script(cast, TASKS["play"], np.random.default_rng(seed))[2] for seed in range(6)]
    assert {(own.response, own.action, own is seen[-1]) for seen in episodes for own in seen} == {
        ("wave", "wave_back", False),
        ("speech", "answer", False),
        ("jacks", "cheer", False),
        ("none", "leave", True),
    }


def test_a_run_that_has_learned_nothing_says_so(wherenext, drawn):
    notices = wherenext.json("demos", "train", drawn, "--steps=1", "--out=run")["notices"]
    assert "no better than choosing" in notices[-1]


def test_a_response_in_the_first_tenth_of_a_long_observation_is_rewarded(run, drawn):
    dataset, (method, _) = Dataset.open(drawn), restore(Run.open(run))
    waved, idle = (next(c for c in dataset.cases if c.observation.response == kind) for kind in ("wave", "none"))
    ticks = np.concatenate([dataset.ticks(waved), dataset.ticks(idle)[:1].repeat(450)])
    values = method.values(method.batcher([Window(ticks)]))[0]
    assert values[:50, 1].max() > 0.5 > values[70:, 1].max()


def test_streaming_and_scoring_decide_alike(wherenext, run, drawn):
    dataset, (method, _) = Dataset.open(drawn), restore(Run.open(run))
    cases = [case for case in dataset.cases if not case.number][:8]
    agent = Agent(run, voice=0)
    for case, verdict in zip(cases, method.judge(dataset, cases, 1), strict=True):
        agent.reset()
        for tick in dataset.ticks(case)[:, None]:
            if not agent.result():
                agent.step(tick)
        assert agent.result()[0][:2] == pytest.approx(verdict)
    played = wherenext.json("demos", "run", run, drawn, "--episode=8")
    assert played["decisions"][0]["action"] == verdict.action
    assert "scripted" in Path(played["report"]).read_text()


@pytest.mark.parametrize("name", ["wherenext", "drqn"])
@given(order=st.permutations(range(3)), lengths=st.lists(st.integers(1, 20), min_size=3, max_size=3))
def test_padding_and_batch_order_never_change_a_value(drawn, name, order, lengths):
    dataset, kind = Dataset.open(drawn), METHODS[name].kind
    method = kind(kind.settings_type(width=2), 64, GREETING)
    method.network.eval()
    windows = [Window(dataset.ticks(dataset.cases[n])[: lengths[n]], ("prompt",) * (n % 2)) for n in order]
    together = method.values(method.batcher(windows))
    for window, values in zip(windows, together, strict=True):
        assert torch.allclose(values[: len(window.ticks)], method.values(method.batcher([window]))[0], atol=1e-5)


def test_the_published_targets():
    targets = q_targets(
        action_t=torch.tensor([0, 1, 2]),
        ends=torch.tensor([False, True, True]),
        q_next=torch.tensor([[0.1, 0.5, 0.3]] * 3),
    )
    assert targets.flatten().tolist() == pytest.approx([0.65, 0, 0, 0, 1, 0, 0, 0, 1])


def test_the_stopping_loss_by_hand():
    """At each of two ticks, the first action fires with chance 3/4 and the second with 1/2.

    So the first never fires with chance 1/16, and the second with 1/4. If neither does, the second or third is taken.
    """
    losses = stopping_loss(
        hazards=torch.tensor([4.0, 2, 1]).log().expand(3, 2, 3),
        otherwise=torch.tensor([0, 0.5, 0.5]).expand(3, 3),
        shown=torch.arange(3),
        cost=0.3,
    )
    alone = [15 / 16 / 4, (3 / 4 + 1 / 8) / 16, 1 / 16 / 4 / 2]
    late = [1 / 5, 1 / 3 * 6 / 7, 0]
    assert losses.tolist() == pytest.approx(0.3 * np.array(late) - np.log(alone), abs=1e-5)


def test_an_action_that_comes_too_soon_is_wrong_in_every_figure():
    waved = Observation(start=0, end=50, action="reward", prompts=0, response="wave", onset=4)
    idle = Observation(start=0, end=50, action="prompt", prompts=0, response="none")
    cases = [
        Case(Episode(file="a.npy", checksum=n, source="", participant=str(n), observations=[own]), 0)
        for n, own in enumerate([waved] * 4 + [idle] * 2)
    ]
    verdicts = [*(Verdict("reward", t) for t in (1, 4, 4.4, 5)), Verdict("prompt", 3), Verdict("prompt", 10)]
    figures = {key: own[0] for key, own in Decisions(cases, verdicts, GREETING).figures().items()}
    for key in ("accuracy", "reward_recall", "reward_precision", "accuracy_wave", "accuracy_none", "premature"):
        assert figures[key] == 0.5
    assert figures["delay"] == pytest.approx(0.7)


def test_the_environment_pays_nothing_for_a_reward_before_the_response(drawn):
    env, paid = gymnasium.make("wherenext/Greeting-v0", source=drawn), Counter()
    for seed in range(40):
        for waits in (0, 49):
            env.reset(seed=seed)
            paid[waits] += [env.step(action)[1] for action in [3] * waits + [1]][-1]
    assert paid[0] < paid[49] / 4
    assert not any((env.reset(seed=seed), env.step(0))[1][1] for seed in range(20))  # nor for prompting at once


def test_the_script_has_the_stated_shares_and_no_level_gives_the_class_away(cast):
    rng = np.random.default_rng(0)
    episodes = [script(cast, TASKS["greeting"], rng) for _ in range(150)]
    shares = Counter(seen[0].response for *_, seen in episodes)
    assert [shares[kind] / 150 for kind in ("none", "wave", "speech", "both")] == pytest.approx(
        [0.4, 0.24, 0.24, 0.12], abs=0.09
    )
    assert {tuple(own.action for own in seen) for *_, seen in episodes} == {
        ("reward",),
        ("prompt", "reward"),
        ("prompt", "end"),
    }
    spoken = np.array([seen[0].response in ("speech", "both") for *_, seen in episodes])
    assert abs(np.corrcoef(spoken, [np.log(sound[:80_000].std()) for _, sound, _ in episodes])[0, 1]) < 0.2


def test_no_fold_of_the_real_clips_shares_a_person_a_speaker_or_a_noise(shared):
    dataset = assemble(read_clips(shared / "demos", []), TASKS["greeting"], Path("set"), 9, seed=0)
    splits = list(cross_validation(dataset, 5, 0))
    for split in splits:
        training, validation, test = (
            {n for case in part for n in (case.episode.participant, *case.episode.shares)} for part in split
        )
        assert not (training & validation or training & test or validation & test)
    assert sum(len(split.test) for split in splits) == len(dataset.cases)
    assert len({episode.participant for episode in dataset.index.episodes}) == 9


def weights(run):
    return load_file(Path(run, "checkpoints/best.safetensors"))


def test_streams_trained_alone_start_the_full_model_which_resumes_exactly(wherenext, drawn):
    train = "demos", "train", drawn, "--preset=tiny", "--set=target_every=3", "--set=balance=true"
    wherenext(*train, "--method=flow", "--steps=2", "--out=flow")
    start = *train, "--method=drqn", "--warm-start=flow", "--set=learning_rate=1e-7"
    wherenext(*start, "--steps=4", "--out=whole")
    wherenext(*start, "--steps=2", "--out=halves")
    wherenext("runs", "resume", "halves", "--steps=4")
    flow, whole, halves = map(weights, ("flow", "whole", "halves"))
    assert all(np.array_equal(whole[name], halves[name]) for name in whole)
    assert all(np.allclose(whole[name], flow[name], atol=1e-5) for name in flow if name.endswith("weight"))
    assert "held out for test" in wherenext.refusal(*start, "--seed=3")
    assert wherenext.json("demos", "run", "whole", drawn, "--deadline=1")["decisions"][0]["seconds"] == 1


def test_the_rgb_encoder_can_be_a_pretrained_one(wherenext, drawn):
    ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic")).save_pretrained("net")
    wherenext(
        "demos", "train", drawn, "--method=rgb", "--preset=tiny", "--steps=2", "--set=rgb_encoder=net", "--out=run"
    )
    assert not any("convolutions" in name for name in weights("run"))
    assert Path(wherenext.json("runs", "inspect", "run")["page"]).exists()


def test_inspection_shows_what_each_stream_makes_of_a_sample(wherenext, run, tmp_path):
    activations = np.load(wherenext.json("runs", "inspect", run, "--out", tmp_path)["activations"])
    assert activations["watchers.motion.encoder.dense.1"].any()
    assert activations["watchers.speech.encoder.dense.1"].any()


def test_compare_scores_one_decision_for_each_observation(wherenext):
    decisions = wherenext.json("demos", "assemble", "--wide", "--episodes=10", "--out=set")["decisions"]
    result = wherenext.json("demos", "compare", "set", "--preset=tiny", "--set=steps=1", "--folds=2")
    names = [each["name"] for each in result["results"]]
    assert names == ["wherenext", "drqn", "cloning", "rgb", "flow", "audio", "cloning-same"]
    unanswered = np.mean([case.observation.action != "reward" for case in Dataset.open(Path("set")).cases])
    ours = result["results"][0]  # untrained, it always waits to the end
    assert (ours["accuracy"], ours["seconds"], ours["reward_recall"], ours["prompt_recall"]) == pytest.approx(
        (unanswered, 10, 0, 1)
    )
    assert (result["decisions"], ours["reward_precision"]) == (decisions, None)
    assert "scripted" in Path(result["report"]).read_text()


def test_wrong_frames_and_sound_are_refused(run):
    agent = Agent(run)
    for arguments in (
        {"frame": np.zeros((8, 8, 3))},
        {"audio": np.zeros(8, np.int64)},
        {"audio": np.zeros(8), "rate": 16},
    ):
        with pytest.raises(InputError):
            agent.tell(0, **arguments)
    assert agent.ask() == "wait"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_environment_passes_gymnasiums_checks(drawn):
    for arguments in ({}, {"source": drawn, "part": "test"}):
        check_env(gymnasium.make("wherenext/Greeting-v0", **arguments).unwrapped)


def test_a_room_is_no_louder_after_the_robot_stops_speaking():
    kind = METHODS["audio"].kind
    method, ticker, rng = kind(kind.settings_type(), 64, GREETING), Ticker(0), np.random.default_rng(0)
    for start in np.r_[0:1:0.04, 2.08:4:0.04]:
        ticker.add(Sound(start, rng.normal(0, 0.01, 320).astype(np.float32), 8000))
    batch = method.batcher([Window(np.concatenate(list(ticker.ready(until=4))))])
    assert batch.inputs["audio"][batch.present["audio"]].mean() < 0.01


def test_sound_in_long_late_chunks_is_still_heard(run, cast):
    (film, sound, _), agent = scene(cast, "speech"), Agent(run, voice=0)
    for number in range(200):
        agent.tell(number / 25, film[0])
        if number % 25 == 24:
            agent.tell(number // 25, audio=sound[8000 * (number // 25) :][:8000], rate=8000)
    assert agent.ask() == "reward"


def test_a_jump_in_the_clock_costs_at_most_one_wait(run):
    agent = Agent(run)
    for time in (100, 101, 900, 102):
        agent.tell(time)
    assert (agent.ask(), len(agent.result())) == (None, 1)
    agent.reset()
    assert [agent.tell(103), agent.tell(104), agent.ask()] == [None, None, "wait"]
    with pytest.raises(InputError, match="gone back"):
        agent.tell(40)


@pytest.mark.parametrize(
    ("camera", "microphone", "streams"),
    [(99, 99, ("camera", "microphone")), (99, 0, ("camera",)), (1, 99, ("microphone",)), (0, 0, ()), (3, 2, ())],
)
def test_black_frames_and_silence_are_streams_but_dead_sensors_get_no_action(run, camera, microphone, streams):
    """Each sensor works for this many seconds."""
    agent, now = Agent(run, deadline=6, voice=0), 0
    while (action := agent.ask()) == "wait":
        black, silence = np.zeros((48, 64, 3), np.uint8), np.zeros(1600, np.int16)
        agent.tell(now, black if now < camera else None, silence if now < microphone else None)
        now += 0.1
    (decision,) = agent.result()
    assert (action, decision.seconds, decision.streams) == ("prompt" if streams else None, 6, streams)
    if streams:
        assert sum(decision.values.values()) == pytest.approx(1)
        assert decision.values["prompt"] > 0.8
    else:
        assert (decision.action, decision.values, agent.ask()) == (None, {}, None)
        assert "no sensor" in decision.reason


def test_a_sensor_that_the_demonstrations_lacked_cannot_show_that_nothing_happened(wherenext, acted):
    for name in ("ann", "bob"):
        Path(name).mkdir()
        wavfile.write(f"{name}/a.wav", 8000, np.random.default_rng(ord(name[0])).integers(-99, 99, 32_000, np.int16))
        Path(name, "a.csv").write_text("time,action\n1,prompt\n2,end\n")
    wherenext("demos", "import", "ann", "bob", "--set=voice=0", "--out=set")
    wherenext("demos", "train", "set", "--steps=1", "--set=hold_out_test=false", "--out=run")
    for microphone, streams in ((True, ("microphone",)), (False, ())):
        agent = Agent("run", prompts=0)
        assert stream(agent, acted(2), np.zeros(16_000), microphone=microphone) == ["end"] * microphone
        assert agent.result()[0].streams == streams


def test_an_action_that_needs_a_response_is_never_taken_without_one(wherenext):
    """These demonstrators clap whatever happens."""
    for name in ("ann", "bob"):
        Path(name).mkdir()
        wavfile.write(f"{name}/a.wav", 8000, np.random.default_rng(ord(name[0])).integers(-99, 99, 32_000, np.int16))
        Path(name, "a.csv").write_text("time,action\n1,clap\n2,clap\n3,bye\n")
    for flags, expected in (((), "clap"), (("--needs-response=clap",), "bye")):
        own = "--actions=clap,bye", "--ending=clap,bye", "--set=voice=0", *flags
        wherenext("demos", "import", "ann", "bob", *own, f"--out={expected}")
        trained = wherenext.json("demos", "train", expected, "--steps=10", "--set=hold_out_test=false")
        assert trained["without_response"] == [expected]


def test_values_at_the_deadline_tell_how_near_a_response_came(run, acted):
    """A wave is made fainter until it is missed."""
    ticks, agent = np.concatenate(list(ticks_of(acted(5, (1, 2, "wave")), np.zeros(0)))), Agent(run, deadline=5)
    while not agent.result() or agent.result()[0].action == "reward":
        agent.reset()
        ticks["flow"] *= 0.7
        chances = [agent.step(tick)["reward"] for tick in ticks[:, None] if not agent.result()]
    (decision,) = agent.result()
    assert decision.action == "prompt"
    assert decision.values["reward"] == pytest.approx(max(chances[:-1]), abs=1e-4)
    assert decision.values["reward"] > 2 * chances[-2]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_wave_is_seen_anywhere_in_a_wide_or_tall_frame_and_only_in_the_region(run, acted, place):
    wide = acted(5)[:, :, :1].repeat(192, axis=2)
    wide[:, :, 64 * place : 64 * place + 64] = acted(5, (2, 5, "wave"))
    tall = np.concatenate(np.split(wide, 3, axis=2), axis=1)
    for film, region, expected in [
        (wide, None, ["reward"]),
        (tall, None, ["reward"]),
        (wide, (place / 3, 0, (place + 1) / 3, 1), ["reward"]),
        (wide, (0, 0, 0.33, 1) if place else (0.67, 0, 1, 1), []),
    ]:
        assert stream(Agent(run, region=region), film, np.zeros(0), microphone=False) == expected
    with pytest.raises(InputError, match="share of the frame"):
        Agent(run, region=(0, 0, 640, 480))
