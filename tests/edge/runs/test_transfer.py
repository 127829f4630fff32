from typing import get_args

import msgspec

from edge.runs.transfer import Frame


def test_frame_tags_and_field_names_match_released_protocol():
    frame_types = map(msgspec.inspect.type_info, get_args(Frame))
    assert {info.tag: [field.encode_name for field in info.fields] for info in frame_types} == {
        "Listed": ["name", "id", "extent", "size", "closed", "problem"],
        "Request": ["index", "offset", "after"],
        "Chunk": ["data", "table", "rows"],
        "End": ["sha256", "info", "problem", "can_delete"],  # 0.1.0 omits and ignores can_delete
        "Delete": ["index", "info", "rows_sha256", "inode", "modified_ns"],
    }
