//! What is asked of a language model, and the code in what it answers.

use std::sync::LazyLock;

use regex::Regex;

use super::Validator;
use crate::discover::Subject;
use crate::source::Span;

pub fn prompt(subject: &Subject, span: Span) -> String {
    let (path, language, code) = (&subject.source.path, subject.language.name(), subject.source.text(span));
    let fence = crate::source::fence_for(&code);
    format!(
        "This code is from {path}.\n\n{fence}{language}\n{code}\n{fence}\n\n\
         Write up to 8 mutants of it: copies that each hold one small, realistic bug, of the kind that a \
         programmer makes and a weak test suite misses.\n\n\
         - Change exactly one place in each copy, and keep everything else as it is.\n\
         - Keep the name, the parameters and the return type.\n\
         - Add no include, import, type or function.\n\
         - Each copy must compile, and behave differently for some input.\n\n\
         Give each mutant in full, in a fenced code block of its own.\n"
    )
}

fn fenced(text: &str) -> Vec<String> {
    static FENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([^`]*?)(`{3,}|~{3,})[^`~]*$").expect("a valid regex"));
    let mut blocks: Vec<String> = Vec::new();
    let mut open: Option<(usize, &str)> = None;
    for line in text.lines() {
        match (open, blocks.last_mut()) {
            (Some((indent, fence)), Some(block)) => {
                let closes = line.trim_end().ends_with(fence);
                let code = if closes { line.trim_end().trim_end_matches(['`', '~']) } else { line };
                let blank = code.len() - code.trim_start_matches([' ', '>']).len();
                block.extend([&code[blank.min(indent)..], "\n"]);
                if closes {
                    open = None;
                }
            }
            _ => {
                open = FENCE
                    .captures(line)
                    .map(|groups| groups.extract())
                    .map(|(_, [before, fence])| (before.len() - before.trim_start_matches([' ', '>']).len(), fence));
                if open.is_some() {
                    blocks.push(String::new());
                }
            }
        }
    }
    blocks
}

/// A file's one fenced block, if it was saved with its fences.
pub(super) fn unfenced(text: Vec<u8>) -> Vec<u8> {
    let blocks = str::from_utf8(&text).ok().filter(|text| text.trim_start().starts_with("```")).map(fenced);
    blocks.filter(|blocks| blocks.len() == 1).map_or(text, |mut blocks| blocks.remove(0).into_bytes())
}

impl Validator<'_> {
    /// The pieces of a reply that may each be a mutant of `function` in the first source.
    pub fn candidates(&self, reply: &str, function: Span) -> Vec<Vec<u8>> {
        let answer = reply.rsplit_once("</think>").map_or(reply, |(_, answer)| answer);
        let blocks = fenced(answer);
        let name = self.originals[0].name_of(function);
        if blocks.is_empty() {
            let found = self.among_prose(answer, function);
            return if found.is_empty() && !answer.trim().is_empty() { vec![answer.into()] } else { found };
        }
        let copies = |block: &String| {
            let (piece, _) = self.parse_piece(&self.subjects[0].language, block.as_bytes());
            let copies: Vec<Vec<u8>> = piece
                .outermost()
                .filter(|&copy| piece.name_of(copy) == name)
                .map(|copy| piece.source.slice(copy).to_vec())
                .collect();
            if copies.len() > 1 { copies } else { vec![block.clone().into_bytes()] }
        };
        blocks.iter().filter(|block| !block.trim().is_empty()).flat_map(copies).collect()
    }

    /// With no fences, a copy runs from a line that begins as the function does until it is whole.
    fn among_prose(&self, answer: &str, function: Span) -> Vec<Vec<u8>> {
        let original = self.originals[0].source.text(function);
        let (opening, length) = (original.split(['(', '\n']).next().unwrap_or_default(), original.lines().count());
        let lines: Vec<&str> = answer.lines().collect();
        let is_whole = |code: &String| {
            let (piece, _) = self.parse_piece(&self.subjects[0].language, code.as_bytes());
            !piece.has_errors && piece.lone_function().is_some()
        };
        let copy = |first: usize| {
            (first..lines.len()).take(length * 3 + 20).map(|last| lines[first..=last].join("\n")).find(is_whole)
        };
        (0..lines.len())
            .filter(|&first| lines[first].trim_start().starts_with(opening))
            .filter_map(copy)
            .map(String::into_bytes)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fences_come_in_many_forms() {
        let reply = "Sure!\n1. **First**:\n   ```cpp\n   a\n     b\n   ```\nNext: ~~~\r\nc\r\n~~~\n````\n```\n````\n```\nd```\nUse ```x``` here.\n```r\ncut off";
        let blocks: Vec<_> = fenced(reply).iter().map(|block| block.trim_end().to_owned()).collect();
        assert_eq!(blocks, ["a\n  b", "c", "```", "d", "cut off"]);
    }
}
