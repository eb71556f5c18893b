//! Folds polls that find nothing into one record with a count.

use crate::writer::Writer;
use tracecap_wire::record::Call;
use tracecap_wire::ring::POLL_SLOTS;

/// Polls further apart than this, a few microseconds, have the program's own work between them.
const MAX_GAP_TICKS: u64 = 8_000;
/// A fold is written out after some tens of milliseconds, so that a long loop shows while it runs.
const MAX_SPAN_TICKS: u64 = 100_000_000;

/// The open folds are in the ring's header, where they survive a kill. All start at `start`, and each is as
/// long as its share of the loop. Written out, they lie end to end.
#[derive(Default)]
pub struct Polls {
    open: usize,
    start: u64,
    end: u64,
}

impl Polls {
    #[inline(always)]
    pub fn fold(&mut self, writer: &mut Writer, poll: &Call) {
        if poll.start.wrapping_sub(self.end) > MAX_GAP_TICKS || poll.end - self.start > MAX_SPAN_TICKS {
            self.flush(writer);
        }
        let same = |fold: &Call| {
            (fold.site, fold.function, fold.comm, fold.peer, fold.tag)
                == (poll.site, poll.function, poll.comm, poll.peer, poll.tag)
        };
        for slot in writer.header().polls.iter().take(self.open) {
            if let Some(fold) = slot.get().filter(same) {
                let end = fold.end + poll.end.saturating_sub(self.end);
                slot.set(&Call { flags_and_count: fold.flags_and_count + 1, end, ..fold });
                self.end = poll.end;
                return;
            }
        }
        self.open_fold(writer, *poll);
    }

    #[inline(never)]
    fn open_fold(&mut self, writer: &mut Writer, poll: Call) {
        if self.open == POLL_SLOTS {
            self.flush(writer);
        }
        if self.open == 0 {
            (self.start, self.end) = (poll.start, poll.start);
        }
        let end = self.start + poll.end.saturating_sub(self.end);
        let fold = Call { flags_and_count: Call::EMPTY_POLLS | 1, start: self.start, end, ..poll };
        writer.header().polls[self.open].set(&fold);
        self.open += 1;
        self.end = poll.end;
    }

    #[inline(always)]
    pub fn flush(&mut self, writer: &mut Writer) {
        if self.open != 0 {
            self.write_out(writer);
        }
    }

    #[inline(never)]
    fn write_out(&mut self, writer: &mut Writer) {
        let mut start = self.start;
        for index in 0..std::mem::take(&mut self.open) {
            let slot = &writer.header().polls[index];
            if let Some(fold) = slot.get() {
                slot.clear();
                let end = start + (fold.end - fold.start);
                writer.push(&Call { start, end, ..fold });
                start = end;
            }
        }
    }
}
