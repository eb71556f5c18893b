//! Each registration of memory, until its release.

use super::ledger::Ledger;
use super::{Seen, row};
use tracecap_schemas::tables::Registration;
use tracecap_wire::transport::What;

/// By the region's address, and whether that is in use again: another thread may get it before the release of
/// its last use is written.
#[derive(Default)]
pub struct Registrations(pub Ledger<(u64, bool), Registration>);

impl Registrations {
    pub fn add(&mut self, seen: &Seen) {
        let (record, rows) = (&seen.record, &mut self.0);
        let (current, earlier) = ((record.object, false), (record.object, true));
        if seen.what == What::Deregistered {
            let key = if rows.peek(earlier).is_some() { earlier } else { current };
            if let Some(row) = (record.error == 0).then(|| rows.close(key)).flatten() {
                (row.released_ns, row.release_duration_ns) =
                    (Some(seen.start_ns), Some(seen.end_ns - seen.start_ns));
            }
            return;
        }
        rows.rekey(current, earlier);
        let row = row!(Registration from seen, registration: rows.next_id(seen.process.process), device: seen.text.into(),
            address: record.other as i64, bytes: record.value as i64, start_ns: seen.start_ns,
            duration_ns: seen.end_ns - seen.start_ns, error: seen.error());
        rows.open(current, row);
        if record.object == 0 {
            rows.close(current);
        }
    }
}
