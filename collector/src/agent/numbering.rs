//! Numbers the distinct records of a block. Programs loop, so the successor of the last one is tried first.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

#[derive(Default)]
pub struct Numbering<const WORDS: usize> {
    /// Each key, and the number that followed it last.
    keys: IndexMap<[u64; WORDS], u32, RandomState>,
    last: usize,
    guess: u32,
}

impl<const WORDS: usize> Numbering<WORDS> {
    /// `add` is called for a new key, which gets the next number.
    #[inline(always)]
    pub fn number(&mut self, key: [u64; WORDS], add: impl FnOnce()) -> u32 {
        let same =
            |known: &[u64; WORDS]| known.iter().zip(key).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0;
        (self.last, self.guess) = match self.keys.get_index(self.guess as usize) {
            Some((known, &next)) if same(known) => (self.guess as usize, next),
            _ => self.look_up(key, add),
        };
        self.last as u32
    }

    #[inline(never)]
    fn look_up(&mut self, key: [u64; WORDS], add: impl FnOnce()) -> (usize, u32) {
        let entry = self.keys.entry(key);
        let number = entry.index();
        entry.or_insert_with(|| (add(), 0).1);
        self.keys[self.last] = number as u32;
        (number, self.keys[number])
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        (self.last, self.guess) = (0, 0);
    }
}
