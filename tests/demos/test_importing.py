"""Every source holds the same scene: red until 3 s and then blue, with a tone of 1 kHz from 4 to 5 s."""

import json
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import tfrecord
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from wherenext.demos.dataset import Dataset
from wherenext.demos.streams import Frame, Ticker, log_mel

IMAGE, AUDIO = "/nao_robot/camera/top/camera/image_raw", "/nao_robot/microphone/naoqi_microphone/audio_raw"
ACTIONS = [(2.5, 0), (8.5, 1), (10, 2)]
"""Less their leads, they are at 0, 6 and 9 s."""
EPOCH = 1_700_000_000


def picture(time):
    return np.full((24, 32, 3), (250, 0, 0) if time < 3 else (0, 0, 250), np.uint8)


def sound(start, seconds, rate=16_000):
    time = start + np.arange(round(seconds * rate)) / rate
    hiss = np.random.default_rng(int(100 * start)).normal(0, 20, len(time))
    return (hiss + 8000 * np.sin(2000 * np.pi * time) * ((time >= 4) & (time < 5))).astype(np.int16)


def write_bag(
    path,
    span=(0, 11),
    actions=ACTIONS,
    ros=1,
    storage="SQLITE3",
    compressed=False,
    audio="nao",
    clock=0,
    keep=1.0,
    late=lambda time: 0,
):
    """Messages arrive late, by a random time. `clock` is how far ahead their stamps' clock is."""
    store, rng = get_typestore(Stores.ROS1_NOETIC if ros == 1 else Stores.ROS2_HUMBLE), np.random.default_rng(0)
    nao = "std_msgs/Header header\nuint16 frequency\nuint8[] channelMap\nint16[] data"
    store.register(get_types_from_msg(nao, "nao_msgs/msg/AudioBuffer"))
    store.register(get_types_from_msg("uint8[] data", "audio_common_msgs/msg/AudioData"))
    kinds = {name.split("/")[-1]: kind for name, kind in store.types.items()}

    def header(time):
        stamp = store.types["builtin_interfaces/msg/Time"](EPOCH + clock + int(time), round(time % 1 * 1e9))
        return kinds["Header"](stamp=stamp, frame_id="", **{"seq": 0} if ros == 1 else {})

    messages = [(t, "/action_finished", kinds["Int8"](code)) for t, code in actions if span[0] <= t < span[1]]
    for time in np.arange(*span, 1 / 15):
        bgr = picture(time)[..., ::-1].copy()
        raw = kinds["Image"](header(time), 24, 32, "bgr8", 0, 96, bgr.ravel())
        packed = kinds["CompressedImage"](header(time), "jpeg", cv2.imencode(".jpg", bgr)[1].ravel())
        if rng.random() < keep:
            messages.append(
                (
                    time + (late(time) or rng.uniform(0, 0.15)),
                    IMAGE + "/compressed" * compressed,
                    packed if compressed else raw,
                )
            )
    for time in np.arange(*span, 0.125) if audio else ():
        four = np.stack([sound(time, 0.125), *np.zeros((3, 2000), np.int16)], axis=1).ravel()
        buffer = kinds["AudioBuffer"](header(time), 16_000, np.arange(4, dtype=np.uint8), four)
        plain = kinds["AudioData"](sound(time, 0.125).view(np.uint8))
        messages.append((time + 0.125 + rng.uniform(0, 0.03), AUDIO, buffer if audio == "nao" else plain))

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    writer = (
        rosbag1.Writer(path)
        if ros == 1
        else rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    )
    with writer:
        connections = {}
        for time, topic, message in sorted(messages, key=lambda entry: entry[0]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            raw = (store.serialize_ros1 if ros == 1 else store.serialize_cdr)(message, message.__msgtype__)
            writer.write(connections[topic], EPOCH * 10**9 + round(time * 1e9), raw)


def write_video(path, seconds=10):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        video, audio = file.add_stream("mpeg4", 12, width=32, height=24), file.add_stream("aac", 44_100, layout="mono")
        for number in range(12 * seconds):
            file.mux(video.encode(av.VideoFrame.from_ndarray(picture(number / 12), "rgb24")))
        frame = av.AudioFrame.from_ndarray(sound(0, seconds, 44_100)[None], "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = 44_100, 0, Fraction(1, 44_100)
        file.mux([*audio.encode(frame), *audio.encode(), *video.encode()])


def check_scene(folder="set", heard=True):
    """Within a tick: the colours, the tone, and where the observations end."""
    dataset = Dataset.open(Path(folder))
    dataset.verify()
    (episode,) = dataset.index.episodes
    ticks = dataset.recording(episode)
    assert [(own.action, own.prompts) for own in episode.observations] == [("prompt", 0), ("reward", 1)]
    assert [own.end for own in episode.observations] == pytest.approx([30, 45], abs=1)
    colours = ticks["rgb"][:, 5, 5].argmax(1)
    assert (set(colours[1:13]), set(colours[16:]), ticks["seen"][1:].all()) == ({0}, {2}, True)
    if heard:
        loud = np.flatnonzero(ticks["audio"].max(2).mean(1) > -35)
        assert (loud[0], loud[-1]) == pytest.approx((20, 24), abs=1)
        assert ticks["audio"][22].mean(0).argmax() == 18  # the band at 1 kHz
    assert ticks["heard"][1:].all() == heard
    return episode


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.bag", {}),
        ("a.bag", {"compressed": True, "audio": "common", "keep": 0.7}),
        ("a.bag", {"clock": -4000}),
        ("a.bag", {"late": lambda time: 0.7}),
        ("a.bag", {"late": lambda time: 0.99 * max(0, 3.5 - time) * (time > 2)}),
        ("a", {"ros": 2}),
        ("a", {"ros": 2, "storage": "MCAP", "audio": "common"}),
    ],
)
def test_every_kind_of_bag_gives_the_same_episode(wherenext, name, options):
    write_bag(Path("bags/ann_01/compliant", name), **options)
    assert wherenext.json("demos", "import", "bags", "--out=set")["participants"] == ["ann_01"]
    assert [own.voice for own in check_scene().observations] == pytest.approx([12, 12], abs=1)


def test_an_mcap_file_is_read_without_its_folder(wherenext):
    write_bag("a", ros=2, storage="MCAP")
    wherenext("demos", "import", next(Path("a").glob("*.mcap")), "--participant=7", "--out=set")
    assert check_scene().participant == "7"


def test_an_episode_split_over_two_bags_is_one(wherenext):
    write_bag("ann/z.bag", span=(0, 4.5))
    write_bag("ann/a.bag", span=(4.5, 11))
    wherenext("demos", "import", "ann", "--out=set")
    check_scene()


def test_a_missing_stream_is_said_and_the_other_is_kept(wherenext):
    write_bag("ann/a.bag", audio=None)
    assert f"no topic {AUDIO}" in wherenext.warnings("demos", "import", "ann", "--out=set")
    check_scene(heard=False)
    assert f"its topics are /action_finished, {IMAGE}" in wherenext.refusal(
        "demos", "import", "ann", "--set=action_topic=/act", "--out=b"
    )


def test_bad_bags_are_named_and_the_rest_import(wherenext):
    write_bag("good/a.bag")
    write_bag("late/a.bag", span=(0, 40), actions=[(2.5, 0), (39, 3)], audio=None, keep=0)
    write_bag("odd/a.bag", actions=[(2.5, 0), (9, 7)])
    write_bag("open/a.bag", actions=[(2.5, 0), (9, 1)])
    Path("cut.bag").write_bytes(Path("good/a.bag").read_bytes()[:200_000])
    errors = "\n".join(
        wherenext.json("demos", "import", "good", "late", "odd", "open", "cut.bag", "gone.bag", "--out=set")["errors"]
    )
    for cause in (
        "cut.bag: the bag is damaged",
        "odd/a.bag: '7' is none of",
        "no reward or end",
        "gone.bag: no such",
        "late/a.bag: there is no topic",
    ):
        assert cause in errors
    check_scene()
    assert len(list(Path("set/ticks").iterdir())) == 1


def test_videos_with_a_table_of_actions(wherenext):
    write_video("study/day 1/a.mp4")
    write_video("study/b.mp4", seconds=4)
    rows = [
        "Video;Participant;Time;Action",
        "day 1\\a.mp4;Ann;0:09,0;praise",
        "day 1\\a.mp4;Ann;6;Prompt",
        "b.mp4;Bo;30;end",
    ]
    Path("study/actions.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    result = wherenext.json("demos", "import", "study", "--set=reward=praise", "--out=set")
    assert check_scene().participant == "ann"
    assert result["errors"] == [
        "study/b.mp4, actions.csv row 4: the end at 30.0 s is after the recording, which ends at 4.0 s"
    ]


def test_a_video_finds_the_table_of_its_name_and_can_hold_several_episodes(wherenext):
    write_video("ann/a.mp4")
    Path("ann/a.csv").write_text("time,action\n1,greet\n3,reward\n4,greet\n6,prompt\n8,end\n8.5,greet\n9,prompt\n")
    wherenext("demos", "import", "ann/a.mp4", "--out=set")
    spans = [
        [(own.start, own.end, own.prompts) for own in e.observations] for e in Dataset.open(Path("set")).index.episodes
    ]
    assert spans == [[(0, 10, 0)], [(15, 25, 0), (25, 35, 1)]]


def test_the_published_records_give_a_transition_once(wherenext):
    def write(path, spans, pre_act, act, pos_act):
        sizes = {"img": (24, 32, 3), "pnt": (64, 64, 1), "aud": (128, 8, 1)}
        context = {f"{name}_{axis}": n for name, shape in sizes.items() for axis, n in zip("hwc", shape, strict=True)}
        context, lists = context | {"pre_act": pre_act, "act": act, "pos_act": pos_act}, {}
        for suffix, span in zip(("", "_t2"), spans, strict=True):
            times = np.arange(*(15 * end for end in span)) / 15
            audio = np.zeros((len(times), 128, 8, 1))
            audio[(times >= 4) & (times < 5), 57:61] = 255
            context[f"length{suffix}"] = len(times)
            lists[f"image_raw{suffix}"] = ([b"".join(picture(time)[..., ::-1].tobytes() for time in times)], "byte")
            lists[f"audio_raw{suffix}"] = ([audio.tobytes()], "byte")
        writer = tfrecord.TFRecordWriter(path)
        writer.write({name: (value, "int") for name, value in context.items()}, lists)
        writer.close()

    Path("ann").mkdir()
    write("ann/b.tfrecord", [(0, 6), (6, 9)], 0, 1, 2)
    write("ann/a.tfrecord", [(6, 9), (0, 0)], 1, 2, -1)
    Path("ann/c.tfrecord").write_bytes(Path("ann/b.tfrecord").read_bytes()[:5000])
    (error,) = wherenext.json("demos", "import", "ann", "--out=set")["errors"]
    assert "c.tfrecord, the record at byte 0: the file is cut short" in error
    check_scene()


def test_memory_does_not_grow_with_a_bag(wherenext):
    def peak(seconds):
        write_bag(f"ann/{seconds}", span=(0, seconds), actions=[(2.5, 0), (seconds - 1, 3)], ros=2)
        tracemalloc.start()
        wherenext("demos", "import", f"ann/{seconds}", f"--out=set{seconds}")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    short = peak(8)
    assert peak(48) < short + 500_000  # the extra ticks alone come to 3.4 MB


@given(st.sampled_from([8000, 16_000, 44_100, 48_000]), st.floats(0.01, 1))
def test_a_tone_has_its_level_at_any_sample_rate(rate, amplitude):
    tone = amplitude * np.sin(2000 * np.pi * np.arange(round(0.232 * rate)) / rate)
    total = 10 * np.log10((10 ** (log_mel(tone, rate) / 10)).sum(1))
    assert total == pytest.approx(20 * np.log10(amplitude) + 10 * np.log10(1.5), abs=0.1)  # Hann's noise bandwidth


@pytest.mark.parametrize("fps", [10, 30])
def test_flow_is_the_true_speed_and_a_still_scene_has_none(fps):
    wall = cv2.resize(np.random.default_rng(0).integers(256, size=(32, 64, 3), dtype=np.uint8), (256, 128))
    ticker = Ticker(0)
    for number in range(2 * fps + 1):
        ticker.add(Frame(number / fps, np.roll(wall, round(30 * min(number / fps, 1)), axis=1)))
    flow = np.concatenate(list(ticker.ready(until=2)))["flow"][:, 8:-8, 8:-8].astype(float)
    assert np.median(flow[1:5], axis=(0, 1, 2)) == pytest.approx([30 / 128, 0], abs=0.04)
    assert abs(flow[6:]).max() < 0.005


def test_a_damaged_or_newer_dataset_is_refused(wherenext):
    write_bag("ann/a.bag")
    wherenext("demos", "import", "ann", "--out=set")
    assert "in use" in wherenext.refusal("demos", "import", "ann", "--out=set")
    file = next(Path("set/ticks").iterdir())
    file.write_bytes(file.read_bytes()[:-9] + b"123456789")
    assert "checksum" in wherenext.refusal("demos", "train", "set")
    Path("set/dataset.json").write_text(json.dumps({"format": 2}))
    assert "newer" in wherenext.refusal("demos", "train", "set")
