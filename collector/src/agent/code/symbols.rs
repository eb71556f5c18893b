//! Names a place from its module's symbols and debug information.

use super::Place;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};
use itertools::Itertools;
use tracecap_schemas::tables::Code;

pub struct Symbols(Symbolizer);

impl Symbols {
    pub fn new() -> Self {
        Self(Symbolizer::builder().enable_auto_reload(false).build())
    }

    pub fn name(&self, place: Place) -> Code {
        let Place { mut code, module, is_call_site } = place;
        let Some((module, path)) =
            module.and_then(|module| module.readable_path().map(|path| (module, path)))
        else {
            return code;
        };
        let build_id = blazesym::helper::read_elf_build_id(&path).ok().flatten();
        code.build_id = build_id.map(|id| format!("{:02x}", id.iter().format("")).into());
        // A runtime's debug information is large, and its lines are of no use to the user.
        let source = Source::Elf(Elf { debug_syms: !module.is_runtime, ..Elf::new(path) });
        let found = self.0.symbolize_single(&source, Input::FileOffset(code.offset.unwrap_or(0) as u64));
        let Some(symbol) = found.ok().and_then(|found| found.into_sym()) else { return code };

        // A call site is in the innermost inlined function. A sample counts for the outermost, lest all time go
        // to tiny helpers, except that "main" says nothing.
        let is_main = ["main", "MAIN__"].contains(&&*symbol.name);
        let inlined =
            if is_call_site { symbol.inlined.last() } else { symbol.inlined.first().filter(|_| is_main) };
        let (name, source) = match inlined {
            Some(inlined) => (&inlined.name, inlined.code_info.as_ref()),
            None => (&symbol.name, symbol.code_info.as_deref()),
        };
        code.function = Some(without_parameters(name).into());
        code.file = source.map(|source| source.to_path().to_string_lossy().into());
        code.line = source.and_then(|source| source.line).map(|line| line as i32);
        code
    }
}

/// A C++ name without its parameter list.
fn without_parameters(name: &str) -> &str {
    let stem = name.strip_suffix(" const").unwrap_or(name);
    let mut depth = 0;
    let closes_list = |&(_, c): &(usize, char)| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    };
    let start = stem.ends_with(')').then(|| stem.char_indices().rev().find(closes_list)).flatten();
    start.map_or(name, |(at, _)| &stem[..at])
}

#[cfg(test)]
mod tests {
    #[test]
    fn parameter_lists_are_cut() {
        assert_eq!(super::without_parameters("a::B::operator()(void (*)(int)) const"), "a::B::operator()");
        assert_eq!(super::without_parameters("(anonymous namespace)::f"), "(anonymous namespace)::f");
    }
}
