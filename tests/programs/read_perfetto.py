"""Checks a trace with Perfetto's own definitions, and prints what it holds as JSON."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

data = Path(sys.argv[1]).read_bytes()
trace = Trace.FromString(data)
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "it has fields that Perfetto does not know"

tracks, events, sent, received = {}, defaultdict(list), {}, {}
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id
    if packet.HasField("track_descriptor"):
        track = packet.track_descriptor
        assert not track.parent_uuid or track.parent_uuid in tracks
        tracks[track.uuid] = track.name
    else:
        event = packet.track_event
        assert event.track_uuid in tracks
        sent.update((flow, packet.timestamp) for flow in event.flow_ids)
        received.update((flow, packet.timestamp) for flow in event.terminating_flow_ids)
        if event.type != TrackEvent.TYPE_INSTANT:
            events[event.track_uuid].append((packet.timestamp, event))
assert sent.keys() == received.keys() and all(sent[flow] <= received[flow] for flow in sent)

for own in events.values():
    assert own == sorted(own, key=lambda pair: pair[0]), "slices overlap without nesting"
    depth = 0
    for _, event in own:
        depth += 1 if event.type == TrackEvent.TYPE_SLICE_BEGIN else -1
        assert depth >= 0
    assert depth == 0
times = [time for own in events.values() for time, _ in own]
slices = Counter(event.name for own in events.values() for _, event in own if event.name)
print(
    json.dumps(
        {
            "tracks": list(tracks.values()),
            "slices": slices,
            "arrows": len(sent),
            "span": [min(times), max(times)],
        }
    )
)
