"""Every source holds the same scene: red until 3 s and then blue, with a tone of 1 kHz from 4 to 5 s."""

import json
import tracemalloc
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import tfrecord
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from wherenext import InputError
from wherenext.demos.dataset import Dataset
from wherenext.demos.importing.clocks import by_stamps
from wherenext.demos.importing.images import Camera
from wherenext.demos.importing.media import read_media
from wherenext.demos.streams import Frame, Sound, Ticker, log_mel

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
    stamps_step=0,
    recorder_step=0,
    packed=None,
):
    """Messages arrive late, by a random time. `clock` is how far ahead their stamps' clock is.

    At 2 s, the stamps' clock and the recorder's each take their step.
    """
    store, rng = get_typestore(Stores.ROS1_NOETIC if ros == 1 else Stores.ROS2_HUMBLE), np.random.default_rng(0)
    nao = "std_msgs/Header header\nuint16 frequency\nuint8[] channelMap\nint16[] data"
    store.register(get_types_from_msg(nao, "nao_msgs/msg/AudioBuffer"))
    store.register(get_types_from_msg("uint8[] data", "audio_common_msgs/msg/AudioData"))
    kinds = {name.split("/")[-1]: kind for name, kind in store.types.items()}

    def header(time):
        time += stamps_step * (time >= 2)
        stamp = store.types["builtin_interfaces/msg/Time"](EPOCH + clock + int(time // 1), round(time % 1 * 1e9))
        return kinds["Header"](stamp=stamp, frame_id="", **{"seq": 0} if ros == 1 else {})

    messages = [(t, "/action_finished", kinds["Int8"](code)) for t, code in actions if span[0] <= t < span[1]]
    for time in np.arange(*span, 1 / 15):
        bgr = picture(time)[..., ::-1].copy()
        raw = kinds["Image"](header(time), 24, 32, "bgr8", 0, 96, bgr.ravel())
        jpeg = kinds["CompressedImage"](header(time), "jpeg", cv2.imencode(".jpg", bgr)[1].ravel())
        if rng.random() < keep:
            messages.append(
                (
                    time + (late(time) or rng.uniform(0, 0.15)),
                    IMAGE + "/compressed" * compressed,
                    jpeg if compressed else raw,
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
    if packed:
        writer.set_compression(rosbag2.CompressionMode[packed], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for time, topic, message in sorted(messages, key=lambda entry: entry[0]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            raw = (store.serialize_ros1 if ros == 1 else store.serialize_cdr)(message, message.__msgtype__)
            writer.write(connections[topic], EPOCH * 10**9 + round((time + recorder_step * (time >= 2)) * 1e9), raw)


def write_video(path, seconds=10, start=0, layout="mono", prepare=lambda file, video: None, paint=picture, **options):
    """The scene from `start` on, with times that count from 0."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=options) as file:
        video, audio = file.add_stream("mpeg4", 12, width=32, height=24), file.add_stream("aac", 44_100, layout=layout)
        prepare(file, video)
        for number in range(12 * seconds):
            file.mux(video.encode(av.VideoFrame.from_ndarray(paint(start + number / 12), "rgb24")))
            frame = av.AudioFrame.from_ndarray(sound(start + number / 12, 1 / 12, 44_100)[None], "s16", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 44_100, 3675 * number, Fraction(1, 44_100)
            file.mux(audio.encode(frame))
        file.mux([*audio.encode(), *video.encode()])


def write_table(path, *marks):
    Path(path).write_text("\n".join(["time,action", *(marks or ("6,prompt", "9,reward"))]))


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
        ("a", {"ros": 2, "packed": "FILE"}),
        ("a", {"ros": 2, "storage": "MCAP", "packed": "FILE"}),
        ("a", {"ros": 2, "packed": "MESSAGE"}),
        *(("a.bag", {"stamps_step": step}) for step in (-1.5, -500, 4)),
        ("a.bag", {"stamps_step": -1.5, "recorder_step": -1.5}),
        ("a", {"ros": 2, "stamps_step": -900, "recorder_step": -900}),
        ("a", {"ros": 2, "storage": "MCAP", "recorder_step": -1.5}),
    ],
)
def test_every_kind_of_bag_gives_the_same_episode(wherenext, name, options):
    write_bag(Path("bags/ann_01/compliant", name), **options)
    assert wherenext.json("demos", "import", "bags", "--out=set")["participants"] == ["ann_01"]
    assert [own.voice for own in check_scene().observations] == pytest.approx([12, 12], abs=1)


@pytest.mark.parametrize("packed", [None, "FILE"])
def test_an_mcap_file_is_read_without_its_folder(wherenext, packed):
    write_bag("a", ros=2, storage="MCAP", packed=packed)
    wherenext("demos", "import", next(Path("a").glob("*.mcap*")), "--participant=7", "--out=set")
    assert check_scene().participant == "7"


def test_an_episode_split_over_two_bags_is_one(wherenext):
    write_bag("ann/z.bag", span=(0, 4.5))
    write_bag("ann/a.bag", span=(4.5, 11))
    wherenext("demos", "import", "ann", "--out=set")
    check_scene()


def test_a_clock_that_restarts_between_the_parts_of_a_split_bag(wherenext):
    write_bag("ann/day_0.bag", span=(0, 4.5))
    write_bag("ann/day_1.bag", span=(4.5, 11), stamps_step=-900, recorder_step=-900)
    assert "starts before day_0.bag ends" in wherenext.warnings("demos", "import", "ann", "--out=set")
    check_scene()


def test_a_bag_is_found_beside_a_metadata_file_that_does_not_list_it(wherenext):
    for name in ("ann/a", "b", "c"):
        write_bag(name, ros=2, storage="MCAP", packed="FILE")
    next(Path("b").glob("*.zstd")).rename("ann/a/copied.mcap.zstd")
    next(Path("c").glob("*.zstd")).rename("ann/loose.mcap.zstd")
    Path("ann/metadata.yaml").write_text("age: 7")
    assert wherenext.json("demos", "import", "ann", "--out=set")["episodes"] == 3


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
        "odd/a.bag, /action_finished at 9.0 s: '7' is none of",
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
        "c.mp4;Cy;1;prompt",
        "c.mp4;Cy.;2;end",
    ]
    Path("study/actions.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    result = wherenext.json("demos", "import", "study", "--set=reward=praise", "--out=set")
    assert check_scene().participant == "ann"
    assert result["errors"] == [
        "study/actions.csv, row 5, column participant: a video has one participant, and this one's rows name "
        "'cy' and 'cy.'",
        "study/b.mp4, actions.csv row 4: the end at 30.0 s is after the recording, which ends at 4.0 s",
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
    Path("set/dataset.json").write_text(json.dumps({"format": 3}))
    assert "newer" in wherenext.refusal("demos", "train", "set")


def test_a_labs_own_actions_with_a_label_ignored_and_a_slip_that_costs_one_episode(wherenext):
    write_video("ann/a.mp4")
    write_table("ann/a.csv", "1,Point", "1.5,note", "3,7", "4,pont", "5,bye", "6,point", "7,note", "9,bye")
    Path("ann/consent.pdf").touch()
    flags = "--actions=point,clap,bye", "--ignore=note", "--set=spellings.clap=7", "--out=set"
    assert "--ending" in wherenext.refusal("demos", "import", "ann", *flags)
    assert "both" in wherenext.refusal("demos", "import", "ann", *flags, "--ending=bye", "--set=spellings.bye=7")
    result = wherenext.json("demos", "import", "ann", *flags, "--ending=clap,bye")
    assert result["actions"] == {"point": 2, "clap": 1, "bye": 1}
    assert ["row 5: 'pont' is none of" in error for error in result["errors"]] == [True]
    assert all(words in "".join(result["notices"]) for words in ("2 marks of 'note'", "consent.pdf"))
    spans = [[(own.start, own.end) for own in e.observations] for e in Dataset.open(Path("set")).index.episodes]
    assert spans == [[(0, 5), (5, 15)], [(25, 30), (30, 45)]]


def test_a_bag_may_hold_several_episodes(wherenext):
    write_bag("ann/a.bag", actions=[(2.5, 0), (4, 2), (4.5, 3), (7.5, 0), (10, 3)])
    result = wherenext.json("demos", "import", "ann", "--out=set")
    assert result["actions"] == {"prompt": 0, "reward": 1, "end": 1}
    assert "at 4.5 s: left out '3'" in result["notices"][0]


def test_a_video_whose_clock_restarts_as_its_sound_turns_to_stereo(wherenext):
    write_video("first.ts", seconds=2)
    write_video("second.ts", seconds=8, start=2, layout="stereo")
    Path("a.ts").write_bytes(Path("first.ts").read_bytes() + Path("second.ts").read_bytes())
    write_table("a.csv")
    (notice,) = wherenext.json("demos", "import", "a.ts", "--out=set")["notices"]
    assert "restarts at 2." in notice
    check_scene()


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_slow_pictures_that_are_stored_out_of_order_are_no_step_of_the_clock(suffix, recwarn):
    with av.open(f"a.{suffix}", "w") as file:
        video = file.add_stream("libx264", 2, width=32, height=24)
        for number in range(12):
            file.mux(video.encode(av.VideoFrame.from_ndarray(picture(number / 2), "rgb24")))
        file.mux(video.encode())
    assert [event.time for event in read_media(Path(f"a.{suffix}"))] == pytest.approx(np.arange(12) / 2)
    assert not recwarn


def test_a_title_in_latin_1(wherenext):
    write_video("a.mkv", prepare=lambda file, _: file.metadata.update(title="Renee"))
    Path("a.mkv").write_bytes(Path("a.mkv").read_bytes().replace(b"Renee", b"Ren\xe9e"))
    write_table("a.csv")
    assert wherenext.json("demos", "import", "a.mkv", "--out=set")["notices"] == []
    check_scene()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_a_video_that_is_cut_short_says_so_and_keeps_its_whole_episodes(wherenext, suffix):
    write_video(video := Path(f"a.{suffix}"), movflags="faststart")
    write_table("a.csv", "0,greet", "2,reward", "3,greet", "9.5,end")
    assert wherenext.json("demos", "import", video, "--out=whole")["notices"] == []
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 6 // 10 | 1])
    result = wherenext.json("demos", "import", video, "--out=set")
    assert "cut short" in result["notices"][0]
    assert (result["episodes"], "after the recording" in result["errors"][0]) == (1, True)


def corner(_):
    """White at the top left, and grey at the top right."""
    pixels = np.zeros((24, 32, 3), np.uint8)
    pixels[:8, :8], pixels[:8, -8:] = 255, 128
    return pixels


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_video_is_turned_and_mirrored_as_a_player_shows_it(turns, mirrored):
    write_video("a.mp4", 1, paint=corner, prepare=lambda _, v: v.set_display_rotation(90 * turns, hflip=mirrored))
    shown = np.rot90(corner(0), turns)[:, :: -1 if mirrored else 1]
    frame = next(event for event in read_media(Path("a.mp4")) if isinstance(event, Frame))
    assert abs(frame.pixels.astype(int) - shown).mean() < 5


def test_pixels_that_are_not_square_are_stretched():
    write_video("a.mp4", 1, prepare=lambda _, video: setattr(video.codec_context, "sample_aspect_ratio", Fraction(2)))
    assert {event.pixels.shape for event in read_media(Path("a.mp4")) if isinstance(event, Frame)} == {(24, 64, 3)}


def test_an_mp3s_cover_is_not_video():
    with av.open("a.mp3", "w") as file:
        audio = file.add_stream("mp3", 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(sound(0, 2)[None], "s16", "mono")
        frame.sample_rate = 16_000
        file.mux([*audio.encode(frame), *audio.encode()])
    cover = b"\0image/png\0\3\0" + cv2.imencode(".png", np.zeros((1, 1), np.uint8))[1].tobytes()
    tag = b"APIC" + len(cover).to_bytes(4) + b"\0\0" + cover
    Path("a.mp3").write_bytes(b"ID3\3\0\0" + len(tag).to_bytes(4) + tag + Path("a.mp3").read_bytes())
    with av.open("a.mp3") as file:
        assert file.streams.video
    assert {type(event) for event in read_media(Path("a.mp3"))} == {Sound}


ORANGE, (Y, U, V) = {"r": 220, "g": 120, "b": 30, "a": 255}, (136, 74, 178)
"""One colour, and the same by BT.601."""


def encoded(encoding, big):
    """The rows of an orange image of 4 x 4, laid out by hand as `sensor_msgs/image_encodings` describes."""
    packed = {"yuv422": [U, Y, V, Y], "uyvy": [U, Y, V, Y], "yuv422_yuy2": [Y, U, Y, V], "yuyv": [Y, U, Y, V]}
    planar = {"nv12": [[U, V] * 2] * 2, "nv21": [[V, U] * 2] * 2, "nv24": [[U, V] * 2] * 8}
    if encoding in packed or encoding in planar:
        return np.uint8([packed[encoding] * 2] * 4 if encoding in packed else [[Y] * 4] * 4 + planar[encoding])
    order = {"8UC3": "bgr8", "8UC4": "bgra8", "16UC3": "bgr16"}.get(encoding, encoding).removeprefix("bayer_")
    values = np.array([ORANGE[letter] for letter in order.rstrip("816")])
    rows = np.tile(values.reshape(2, 2), (2, 2)) if "bayer" in encoding else np.tile(values, (4, 4))
    return (rows * 256).astype(">u2" if big else "<u2").view(np.uint8) if "16" in encoding else np.uint8(rows)


def image(encoding, rows, big=False):
    fields = {"height": 4, "width": 4, "step": rows.shape[1], "is_bigendian": big}
    return SimpleNamespace(encoding=encoding, data=rows.ravel(), **fields)


@pytest.mark.parametrize("big", [False, True])
def test_every_encoding_of_a_cameras_pictures_gives_their_colour(big):
    orders = ["rgb", "bgr", "rgba", "bgra", *(f"bayer_{own}" for own in ("rggb", "bggr", "gbrg", "grbg"))]
    others = ["8UC3", "8UC4", "16UC3", "yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21", "nv24"]
    for encoding in [order + bits for order in orders for bits in ("8", "16")] + others:
        pixels = Camera().pixels_of(image(encoding, encoded(encoding, big), big))
        assert pixels.shape == (4, 4, 3)
        assert abs(pixels.astype(int) - [220, 120, 30]).max() <= (15 if encoding == "nv24" else 3), encoding
    mosaic = SimpleNamespace(format="bayer_rggb8; png", data=cv2.imencode(".png", encoded("bayer_rggb8", big))[1])
    assert Camera().pixels_of(mosaic)[1, 1].tolist() == [220, 120, 30]


def test_twelve_bits_in_sixteen_dont_flicker_and_depths_are_refused():
    camera = Camera()
    greys = [camera.pixels_of(image("mono16", np.full((4, 4), own, "<u2").view("u1")))[0, 0, 0] for own in (4095, 800)]
    assert greys == [255, 50]
    for encoding in ("16UC1", "32FC1"):
        with pytest.raises(InputError, match="depths"):
            camera.pixels_of(image(encoding, np.zeros((4, 16), np.uint8)))


@given(st.floats(0, 0.8), st.dictionaries(st.sampled_from([60, 120, 180]), st.floats(-1e4, -0.3) | st.floats(2, 1e4)))
def test_stamps_give_the_true_times_whatever_steps_their_clock_takes(latency, steps):
    true = EPOCH + np.arange(240) / 15
    stamps = true + sum(step * (np.arange(240) >= at) for at, step in steps.items())
    arrivals = true + latency + np.random.default_rng(0).uniform(0, 0.05, 240)
    assert by_stamps(arrivals, stamps) - true == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("noise", [0, 2, 8])
def test_a_still_cameras_noise_is_no_motion(acted, noise):
    ticker, rng = Ticker(0), np.random.default_rng(0)
    for number, pixels in enumerate(acted(2, (1, 2, "wave"))):
        ticker.add(Frame(number / 25, rng.normal(pixels, noise).clip(0, 255).astype(np.uint8)))
    moved = [tick["flow"].any() for tick in ticker.ready(2)]
    assert (any(moved[:4]), sum(moved[5:]) >= 4) == (False, True)


def test_a_jump_of_the_clock_costs_its_episode_and_a_gap_is_named(wherenext):
    write_bag("ann/a.bag", actions=[(1.9, 0), *ACTIONS[1:]], stamps_step=60, recorder_step=60)
    assert "did the clock jump?" in wherenext.refusal("demos", "import", "ann", "--out=none")
    write_bag("bob/a.bag", stamps_step=2, recorder_step=2)
    assert "the longest gap is" in wherenext.warnings("demos", "import", "bob", "--out=set")


def test_folders_of_one_name_are_doubted_and_an_ignored_label_needs_no_time(wherenext):
    for name in ("ann", "bob"):
        write_video(f"study/{name}/day1/a.mp4")
        write_table(f"study/{name}/day1/a.csv", "6,prompt", ",note", "9,reward")
    result = wherenext.json("demos", "import", "study", "--ignore=note", "--out=set")
    assert (result["episodes"], "both taken for 'day1'" in " ".join(result["notices"])) == (2, True)
