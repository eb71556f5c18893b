//! An iterator whose next item can be made on another thread meanwhile.

use std::thread::JoinHandle;

type Items<T> = Box<dyn Iterator<Item = T> + Send>;

pub struct Ahead<T> {
    /// The items are here, or else with the thread.
    idle: Option<Items<T>>,
    busy: Option<JoinHandle<(Option<T>, Items<T>)>>,
}

impl<T: Send + 'static> Ahead<T> {
    pub fn new(items: impl Iterator<Item = T> + Send + 'static) -> Self {
        Self { idle: Some(Box::new(items)), busy: None }
    }

    pub fn prepare(&mut self) {
        if let Some(mut items) = self.idle.take() {
            self.busy = Some(std::thread::spawn(move || (items.next(), items)));
        }
    }

    pub fn next(&mut self) -> Option<T> {
        let Some(thread) = self.busy.take() else { return self.idle.as_mut()?.next() };
        let (item, items) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.idle = Some(items);
        item
    }
}
