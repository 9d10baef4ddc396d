import gc
import random
import select
import socket

import numpy as np
import pytest
from av.filter import Graph

from tests.support.audio import FORMATS, ffmpeg, tone, wav
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.speech.decoding import check_length, decode
from tokenbus_worker.engines.speech.windows import cut_into_windows

RATE = 16_000


def samples_of(data, most_seconds=60):
    check_length(data, most_seconds)
    return np.concatenate([np.empty(0, np.int16), *decode(data, RATE, most_seconds)])


def assert_is_the_tone(samples, seconds):
    assert len(samples) / RATE == pytest.approx(seconds, abs=0.15)
    assert np.argmax(abs(np.fft.rfft(samples[RATE // 2 :][:RATE]))) == 400
    assert samples.std() > 300


def refusal(data, **options):
    with pytest.raises(Refusal) as caught:
        samples_of(data, **options)
    assert caught.value.field == "file"
    return caught.value.message


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_keeps_its_length_and_pitch(name):
    assert_is_the_tone(samples_of(ffmpeg(name, FORMATS[name], tone(2))), 2)


@pytest.mark.parametrize("channels", [2, 3, 5, 7, 8, 9, 13, 16, 32, 64])
def test_any_number_of_channels_is_mixed_down(channels):
    mono = np.frombuffer(tone(2)[44:], np.int16)
    assert_is_the_tone(samples_of(wav(np.repeat(mono, channels).tobytes(), channels=channels)), 2)


@pytest.mark.parametrize(("name", "channels"), [("a.m4a", 8), ("a.ogg", 8), ("a.ogg", 16)])
def test_many_channels_are_mixed_down_from_compressed_audio_too(name, channels):
    mono = np.frombuffer(tone(2)[44:], np.int16)
    source = wav(np.repeat(mono, channels).tobytes(), channels=channels)
    assert_is_the_tone(samples_of(ffmpeg(name, "", source)), 2)


def test_the_sound_of_a_video_is_used():
    video = ffmpeg("a.mp4", "-f lavfi -i color=s=32x32:d=2 -c:v mpeg4", tone(2))
    assert_is_the_tone(samples_of(video), 2)


def test_files_joined_end_to_end_may_change_their_rate():
    parts = [
        ffmpeg("a.mp3", f"{options} -write_xing 0", tone(2)) for options in ("-ar 44100 -ac 2", "-ar 32000")
    ]
    assert_is_the_tone(samples_of(b"".join(parts)), 4.1)


def test_a_recording_that_was_cut_off_is_read_as_far_as_it_goes():
    whole = ffmpeg("live.webm", FORMATS["live.webm"], tone(8))
    assert 3 < len(samples_of(whole[: len(whole) // 2])) / RATE < 5


def test_bad_files_are_refused_with_the_cause():
    assert "is not wav, mp3" in refusal(b"not audio at all" * 99)
    assert "is not wav, mp3" in refusal(ffmpeg("a.aiff", "", tone(1)))
    assert "corrupt" in refusal(ffmpeg("a.m4a", "", tone(2))[:2000])
    assert "no audio track" in refusal(ffmpeg("a.mp4", "-f lavfi -i color=s=32x32:d=1 -c:v mpeg4"))
    assert "codec" in refusal(ffmpeg("a.mka", "-c:a wavpack", tone(1)))
    assert "sample rate" in refusal(wav(b"\1\0" * 50, rate=1))


def test_audio_with_a_ruined_middle_is_refused():
    data = bytearray(ffmpeg("a.m4a", "", tone(8)))
    data[5000:20000] = random.Random(0).randbytes(15000)
    assert "cannot be decoded" in refusal(bytes(data))


def test_a_small_file_of_hours_is_refused_without_decoding_it():
    hours = ffmpeg("a.flac", "-f lavfi -i anullsrc=r=1000:cl=mono:n=60000 -t 18000 -frame_size 60000")
    assert len(hours) < 100_000
    with pytest.raises(Refusal, match="longer than 3600 seconds"):
        check_length(hours, 3600)


def test_the_limit_on_length_is_exact():
    assert len(samples_of(tone(3), most_seconds=3)) == 3 * RATE
    assert "longer than 3 seconds" in refusal(tone(3.01), most_seconds=3)


def test_a_playlist_opens_neither_a_file_nor_a_url(tmp_path, monkeypatch):
    (tmp_path / "other.wav").write_bytes(tone(1))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        for playlist in ("ffconcat version 1.0\nfile other.wav\n", hls):
            assert "is not wav" in refusal(playlist.encode())
        assert select.select([server], [], [], 0)[0] == []


@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_samples_or_a_refusal_and_nothing_else(name):
    whole, chance, refused = ffmpeg(name, FORMATS[name], tone(0.5)), random.Random(name), 0
    for _ in range(60):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(1, 900)])])
        for _ in range(chance.randrange(1, 12)):
            data[chance.randrange(min(len(data), chance.choice([64, 10**6])))] = chance.randrange(256)
        try:
            samples_of(bytes(data))
        except Refusal:
            refused += 1
    assert refused > 0


@pytest.mark.parametrize("seconds", [0.01, 30, 30.01, 34.99, 35, 61, 200])
def test_windows_join_to_the_audio_however_it_arrives_and_are_cut_in_pauses(seconds):
    samples = np.random.default_rng(0).integers(1000, 9000, int(seconds * RATE), np.int16)
    for start in range(RATE, len(samples), 4 * RATE):
        samples[start : start + RATE // 2] //= 100
        # As within a word: quieter still, but short.
        samples[start + 2 * RATE : start + 2 * RATE + RATE // 10] = 0

    windows = list(cut_into_windows(np.array_split(samples, 97), RATE, 30))

    assert np.array_equal(np.concatenate(windows), samples)
    assert list(map(len, windows)) == list(map(len, cut_into_windows([samples], RATE, 30)))
    assert all(min(5, seconds) <= len(window) / RATE <= 30 for window in windows)
    assert all(window[-1000:].min() > 0 and window[-1000:].max() < 100 for window in windows[:-1])


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_decoding_leaves_no_thread_or_buffer_for_the_garbage_collector(is_cancelled):
    gc.collect()
    gc.disable()
    try:
        pieces = decode(tone(3, 8000), 16_000, 99)
        assert len(next(pieces) if is_cancelled else list(pieces))
        del pieces
        assert not [each for each in gc.get_objects() if type(each) is Graph]
    finally:
        gc.enable()
