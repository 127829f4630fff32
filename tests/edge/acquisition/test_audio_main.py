from types import SimpleNamespace

import numpy as np

from edge.acquisition.audio_main import HEADER, BlockAssembler


def test_blocks_hold_the_last_channel_and_never_join_buffers_across_an_overflow():
    messages = []
    assembler = BlockAssembler(channel_count=2, min_sample_count=4, send=messages.append)
    for index, frames in enumerate(np.arange(20, dtype=np.int32).reshape(5, 2, 2)):
        assembler.add_buffer(frames.tobytes(), 2, None, SimpleNamespace(input_overflow=index == 3))
    assert [HEADER.unpack_from(message)[:3] for message in messages] == [(0, 0, 4), (1, 1, 10)]
    samples = [np.frombuffer(message, np.int32, offset=HEADER.size).tolist() for message in messages]
    assert samples == [[1, 3, 5, 7], [13, 15, 17, 19]]
