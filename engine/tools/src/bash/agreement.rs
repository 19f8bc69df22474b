//! Checks that bash would read a command line as the grammar did.
//!
//! The grammar was made for highlighting, and forgives what bash treats differently: it skips some line breaks,
//! splits some words, and misses some substitutions. Each check may refuse good input, but must not pass bad input.

use tree_sitter::Node;

use super::words::{could_run_a_command, unquote};

/// Words that bash takes as syntax at the start of a command, and the grammar sometimes as a program.
const RESERVED: &str = "! [[ ]] { } case coproc do done elif else esac fi for function if in select then until while";

/// The checks that concern no single node.
pub(super) fn on_the_whole(source: &str, root: Node) -> bool {
    let has_odd_control = source.bytes().any(|byte| byte.is_ascii_control() && byte != b'\n' && byte != b'\t');
    let margins = [source.get(..root.start_byte()), source.get(root.end_byte()..)];
    !has_odd_control && margins.iter().all(|margin| margin.is_some_and(|margin| is_blank(margin, true)))
}

/// Whether a node is of a known kind, and nothing hides in it or between its children.
pub(super) fn on_node(source: &str, node: Node, children: &[Node]) -> bool {
    let Some(text) = source.get(node.byte_range()) else { return false };
    let mut gaps = gaps(source, node, children);
    match node.kind() {
        "test_command" if !text.starts_with("[[") && has_an_operator(source, node) => false,
        "test_command" | "compound_statement" if !opens_with_a_word(text) => false,
        "variable_name" => is_name(text),
        "variable_assignment" if !text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') => false,
        "command" | "declaration_command" | "unset_command" | "variable_assignments" => {
            gaps.all(|gap| is_blank(gap, false)) && are_apart(source, children)
        }
        "redirected_statement" | "file_redirect" | "herestring_redirect" | "negated_command" => {
            gaps.all(|gap| is_blank(gap, false)) && are_apart(source, children) && !names_a_descriptor(source, node)
        }
        "program"
        | "list"
        | "pipeline"
        | "subshell"
        | "compound_statement"
        | "do_group"
        | "if_statement"
        | "elif_clause"
        | "else_clause"
        | "while_statement"
        | "for_statement"
        | "c_style_for_statement"
        | "case_statement"
        | "case_item"
        | "process_substitution"
        | "array"
        | "test_command"
        | "binary_expression"
        | "unary_expression"
        | "ternary_expression"
        | "postfix_expression"
        | "parenthesized_expression" => gaps.all(|gap| is_blank(gap, true)),
        "command_substitution" => {
            // Bash finds the closing backquote first, whatever the quoting, and then removes backslashes.
            let backquoted = text.trim_start_matches([' ', '\t', '$']).strip_prefix('`');
            gaps.all(|gap| is_blank(gap, true))
                && !text.trim_start().starts_with("$((")
                && backquoted.is_none_or(|rest| rest.find(['`', '\\']).is_some_and(|end| end + 1 == rest.len()))
        }
        "command_name" => {
            let is_assignment = text.contains('=');
            !is_assignment && !RESERVED.split(' ').any(|word| word == text)
        }
        "concatenation" | "variable_assignment" | "translated_string" => {
            let mut words = children.iter().filter(|child| child.kind() == "word");
            gaps.all(str::is_empty)
                && words.all(|word| source.get(word.byte_range()).is_some_and(|word| !unquote(word).broken))
        }
        "simple_expansion" => gaps.all(str::is_empty) && !text.trim_start().contains([' ', '\t', '\n', '\\']),
        "string" => !gaps.any(could_run_a_command) && !text.contains("$\\\n"),
        "string_content" => !could_run_a_command(text),
        "word"
        | "number"
        | "regex"
        | "extglob_pattern"
        | "special_variable_name"
        | "test_operator"
        | "brace_expression"
        | "file_descriptor" => {
            !could_run_a_command(text) && !text.contains("<(") && !text.contains(">(") && !text.contains('\n')
        }
        "raw_string" | "ansi_c_string" => !unquote(text).broken,
        // Quotes in these follow rules of their own, `!` and `@P` evaluate a value, and `${ ls; }` runs a command.
        "expansion" => text.trim_start().strip_prefix("${").is_some_and(|inner| {
            !inner.starts_with(['!', ' ', '\t', '\n', '|'])
                && inner.find(['`', '(', '\'', '{', '}', '\n']) == inner.len().checked_sub(1)
                && !["@P", "$[", "\\}"].iter().any(|sign| inner.contains(sign))
                && inner.matches('"').count() % 2 == 0
                && !inner.contains("\\\"")
        }),
        "arithmetic_expansion" | "subscript" => gaps.all(|gap| is_blank(gap, true)) && !text.contains('\''),
        "comment" => source.get(..node.start_byte()).is_some_and(starts_a_word) && !text.contains('\n'),
        "heredoc_redirect" => heredoc_agrees(source, node, children).unwrap_or(false),
        "heredoc_start" | "heredoc_body" | "heredoc_content" | "heredoc_end" => true,
        _ => false,
    }
}

/// `[` is an ordinary command, so within it the shell's operators keep their meaning.
fn has_an_operator(source: &str, test: Node) -> bool {
    let mut pending = vec![test];
    while let Some(node) = pending.pop() {
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        if gaps(source, node, &children).any(|text| text.contains(['\n', '<', '>', '|', '&', ';', '#'])) {
            return true;
        }
        let is_enclosed = |kind: &str| ["string", "substitution", "expansion"].iter().any(|end| kind.ends_with(end));
        pending.extend(children.into_iter().filter(|child| !is_enclosed(child.kind())));
    }
    false
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// `{`, `[` and `[[` are syntax only as whole words.
fn opens_with_a_word(text: &str) -> bool {
    let after = ["[[", "[", "{"].iter().find_map(|opening| text.strip_prefix(opening));
    after.is_none_or(|after| after.starts_with([' ', '\t', '\n']))
}

/// The text of a node before, between and after its children.
fn gaps<'a>(source: &'a str, node: Node, children: &'a [Node]) -> impl Iterator<Item = &'a str> {
    let starts = [node.start_byte()].into_iter().chain(children.iter().map(Node::end_byte));
    let ends = children.iter().map(Node::start_byte).chain([node.end_byte()]);
    // A range that makes no sense becomes text that fails every check.
    starts.zip(ends).map(|(start, end)| source.get(start..end).unwrap_or("`"))
}

/// Whether text only separates words. A continued line with no space beside it joins them instead.
fn is_blank(gap: &str, may_break_line: bool) -> bool {
    let joined = gap.replace("\\\n", "");
    joined.is_empty() == gap.is_empty()
        && joined.bytes().all(|byte| byte == b' ' || byte == b'\t' || (may_break_line && byte == b'\n'))
}

/// Whether neighbours that the grammar took for two words are two words.
fn are_apart(source: &str, children: &[Node]) -> bool {
    children.windows(2).all(|pair| {
        let starts_redirection =
            pair[1].kind().ends_with("_redirect") || (!pair[1].is_named() && pair[1].kind() != "$");
        let follows_operator = !pair[0].is_named() && pair[0].kind().contains(['<', '>']);
        let is_operator = source.as_bytes().get(pair[1].start_byte()).is_some_and(|byte| b"<>&".contains(byte));
        pair[0].end_byte() < pair[1].start_byte() || follows_operator || (starts_redirection && is_operator)
    })
}

/// `{name}>file` assigns to a variable, and the grammar takes the `0` of `0<file` for an argument.
fn names_a_descriptor(source: &str, node: Node) -> bool {
    let before = source.get(..node.start_byte()).unwrap_or_default();
    let before_digits = before.trim_end_matches(|last: char| last.is_ascii_digit());
    let after_number = before_digits.len() < before.len() && starts_a_word(before_digits);
    node.kind().ends_with("_redirect") && (before.ends_with('}') || after_number)
}

/// Whether bash would be between words at the end of this text.
fn starts_a_word(before: &str) -> bool {
    let before = before.trim_end_matches("\\\n");
    before.is_empty() || before.strip_suffix([' ', '\t', '\n', ';', '&', '|']).is_some_and(|rest| !rest.ends_with('\\'))
}

/// Whether a here-document starts and ends where bash says, and each substitution in it was seen.
fn heredoc_agrees(source: &str, node: Node, children: &[Node]) -> Option<bool> {
    let child = |kind| children.iter().find(|child| child.kind() == kind);
    let (start, body, end) = (child("heredoc_start")?, child("heredoc_body")?, child("heredoc_end")?);
    let written = source.get(start.byte_range())?;
    let name = ['\'', '"'].iter().find_map(|quote| written.strip_prefix(*quote)?.strip_suffix(*quote));
    let name = name.or(written.strip_prefix('\\')).unwrap_or(written);
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
        return Some(false);
    }

    let (first_line, lines) = source.get(start.end_byte()..)?.split_once('\n')?;
    let body_start = source.len() - lines.len();
    let indent: &[char] = if child("<<-").is_some() { &['\t'] } else { &[] };
    let is_end = |line: &str| line.trim_start_matches(indent).trim_end_matches('\n') == name;
    let length: usize = lines.split_inclusive('\n').take_while(|line| !is_end(line)).map(str::len).sum();
    let (text, last_line) = (&lines[..length], lines[length..].lines().next()?);

    let head = &children[..children.iter().position(|child| child == body)?];
    let placed = end.end_byte() == body_start + length + last_line.len()
        && head.last()?.end_byte() < body_start
        && (first_line.is_empty() || first_line.starts_with([' ', '\t']))
        && !first_line.ends_with('\\')
        && !first_line.contains("<<")
        && node.child_by_field_name("argument").is_none()
        && !names_a_descriptor(source, node)
        && gaps(source, node, children).take(head.len()).all(|gap| is_blank(gap, false))
        && is_blank(source.get(head.last()?.end_byte()..body_start)?, true);
    if name != written {
        return Some(placed);
    }

    let (mut position, mut all_seen) = (body_start, !text.contains("\\\n"));
    for part in body.children(&mut body.walk()).filter(|part| part.kind() != "heredoc_content") {
        let before = source.get(position..part.start_byte())?;
        all_seen &= !could_run_a_command(before) && !before.ends_with('\\');
        position = part.end_byte();
    }
    Some(placed && all_seen && !could_run_a_command(source.get(position..body_start + length)?))
}
