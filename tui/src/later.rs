//! A value that is worked out in the background, anew whenever what it depends on changes.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use tracecap_analyzer::timeline::Cancel;

/// Work that is done within this time never shows as pending.
const MOMENT: Duration = Duration::from_millis(12);

pub struct Later<K, V> {
    key: Option<K>,
    value: Option<V>,
    pending: Option<(Cancel, Receiver<V>)>,
}

impl<K, V> Default for Later<K, V> {
    fn default() -> Self {
        Self { key: None, value: None, pending: None }
    }
}

impl<K: PartialEq + Clone + Send + 'static, V: Send + 'static> Later<K, V> {
    /// None until the value for this key is there.
    pub fn get(&mut self, key: K, work: impl FnOnce(K, &Cancel) -> Option<V> + Send + 'static) -> Option<&V> {
        let mut patience = Duration::ZERO;
        if self.key.as_ref() != Some(&key) {
            self.clear();
            let (cancel, (done, result)) = (Cancel::default(), channel());
            (self.key, self.pending, patience) = (Some(key.clone()), Some((cancel.clone(), result)), MOMENT);
            std::thread::spawn(move || work(key, &cancel).map(|value| done.send(value)));
        }
        if let Some(value) = self.pending.as_ref().and_then(|(_, result)| result.recv_timeout(patience).ok())
        {
            (self.value, self.pending) = (Some(value), None);
        }
        self.value.as_ref()
    }

    pub fn value(&self) -> Option<&V> {
        self.value.as_ref()
    }

    pub fn clear(&mut self) {
        self.pending.take().iter().for_each(|(cancel, _)| cancel.set());
        (self.key, self.value) = (None, None);
    }
}
