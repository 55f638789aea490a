//! Finds the `#if` conditionals that split a statement, which no grammar can parse.

use super::overwrite;
use super::spec::Conditionals;
use crate::source::Span;

/// A longer conditional is left to the parser, since skipping it would cost more mutants than it saves.
const MAX_LINES: usize = 40;

pub struct SplitConditional {
    /// From `#if` to `#endif`.
    pub span: Span,
    /// What the parser must not see: the directives, and all branches but one.
    pub hidden: Vec<Span>,
}

struct Open {
    directives: Vec<Span>,
    /// The branch that the parser gets. It is the second if the first is never compiled.
    kept: usize,
}

pub fn split_conditionals(spec: &Conditionals, bytes: &[u8]) -> Vec<SplitConditional> {
    // Comments, strings and directives are blanked in this copy, so that only brackets of code count.
    let mut code = bytes.to_vec();
    let mut open: Vec<Open> = Vec::new();
    let mut found = Vec::new();
    for token in spec.tokens.find_iter(bytes) {
        let span = Span::from(token.range());
        overwrite(&mut code, span, b' ');
        if spec.open.is_match(token.as_bytes()) {
            open.push(Open { directives: vec![span], kept: usize::from(spec.never_true.is_match(token.as_bytes())) });
        } else if spec.branch.is_match(token.as_bytes())
            && let Some(conditional) = open.last_mut()
        {
            conditional.directives.push(span);
        } else if spec.close.is_match(token.as_bytes())
            && let Some(mut conditional) = open.pop()
        {
            conditional.directives.push(span);
            if let Some(split) = as_split(spec, conditional, &code) {
                for &span in &split.hidden {
                    overwrite(&mut code, span, b' ');
                }
                found.push(split);
            }
        }
    }
    found
}

fn as_split(spec: &Conditionals, Open { directives, kept }: Open, code: &[u8]) -> Option<SplitConditional> {
    let span = directives.first()?.joined(*directives.last()?);
    if memchr::memchr_iter(b'\n', &code[span.range()]).nth(MAX_LINES).is_some() {
        return None;
    }
    let mut branches: Vec<Span> = directives.windows(2).map(|pair| Span::new(pair[0].end, pair[1].start)).collect();
    let is_fragment = |text: &[u8]| !is_balanced(text) || spec.fragment.is_match(text);
    if !branches.iter().any(|branch| is_fragment(&code[branch.range()])) {
        return None;
    }
    if kept < branches.len() {
        branches.remove(kept);
    }
    Some(SplitConditional { span, hidden: [directives, branches].concat() })
}

fn is_balanced(code: &[u8]) -> bool {
    let mut depth = 0;
    for byte in code {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth == 0 => return false,
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    depth == 0
}
