//! Lists what a bash command line would run and write.
//!
//! Allow rules rest on this, and the grammar is not bash. So only known syntax is accepted, the places where the two
//! disagree are checked, and anything else marks the line as not understood.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde::Serialize;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::agreement;
use super::words::unquote;

const MAX_BYTES: usize = 128 * 1024;
const MAX_TIME: Duration = Duration::from_millis(250);
/// Each level of substitution repeats the text within it.
const MAX_NESTING: usize = 16;

/// What a command line would do, as far as its text shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ParsedCommand {
    /// Every simple command, also those within substitutions, loops and subshells.
    pub commands: Vec<SimpleCommand>,
    /// Every redirection that opens a file for writing, `/dev/null` included.
    pub writes: Vec<FileWrite>,
    /// Whether all the syntax was understood. If not, the lists may be incomplete.
    pub understood: bool,
}

/// A program and its arguments.
///
/// A test appears as `[` or `[[` alone. Arithmetic on variables appears as `((`, because bash evaluates their values
/// as code. An assignment by itself, or a loop's variable, has no words.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SimpleCommand {
    /// The words without their quotes. Expansions stay as they were written.
    pub words: Vec<String>,
    /// For each word, whether bash passes exactly that text: it has no expansion, pattern or tilde.
    pub literal: Vec<bool>,
    /// The assignments before the words, as `NAME=value`.
    pub assignments: Vec<String>,
}

/// A redirection into a file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileWrite {
    /// The file's name without its quotes.
    pub target: String,
    /// Whether the name is exactly that text.
    pub literal: bool,
}

/// Reads a bash command line. One that is too large or too slow to read is not understood.
pub fn parse_command(command: &str) -> ParsedCommand {
    let Some(tree) = syntax_tree(command) else { return ParsedCommand::default() };
    let root = tree.root_node();
    let understood = !root.has_error() && agreement::on_the_whole(command, root);
    let parsed = ParsedCommand { understood, ..ParsedCommand::default() };
    let mut reader = Reader { source: command, parsed, late_words: HashMap::new() };

    let mut cursor = root.walk();
    let mut pending = vec![(root, "", 0)];
    while let Some((node, parent, nesting)) = pending.pop() {
        let nesting =
            nesting + usize::from(node.kind().ends_with("substitution") || node.kind().ends_with("expansion"));
        if nesting > MAX_NESTING {
            reader.parsed.understood = false;
            continue;
        }
        let children: Vec<Node> = node.children(&mut cursor).collect();
        reader.parsed.understood = reader.parsed.understood && agreement::on_node(command, node, &children);
        reader.read(node, parent, &children);
        pending
            .extend(children.iter().rev().filter(|child| child.is_named()).map(|child| (*child, node.kind(), nesting)));
    }
    reader.parsed.understood &= reader.late_words.is_empty();
    reader.parsed
}

fn syntax_tree(command: &str) -> Option<Tree> {
    if command.len() > MAX_BYTES {
        return None;
    }
    // To bash, all that is not ASCII is part of a word. The grammar's scanner would ask the locale.
    // It also drops the dash of `python3 - <<EOF`. Words are read from the original, at the same offsets.
    let ascii: Vec<u8> =
        command.replace(" - <<", " % <<").bytes().map(|byte| if byte.is_ascii() { byte } else { b'%' }).collect();
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;

    let deadline = Instant::now() + MAX_TIME;
    let in_time = || Instant::now() < deadline;
    // Small pieces, because the scanner can reread its input many times between two reports of progress.
    let mut read = |offset: usize, _| {
        let rest = ascii.get(offset..).filter(|_| in_time()).unwrap_or_default();
        &rest[..rest.len().min(4096)]
    };
    let mut progress = |_: &ParseState| if in_time() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    let options = ParseOptions::new().progress_callback(&mut progress);
    parser.parse_with_options(&mut read, None, Some(options)).filter(|_| in_time())
}

struct Reader<'a> {
    source: &'a str,
    parsed: ParsedCommand,
    /// The grammar gives the `push` of `git >log push` to the redirection. Such words, by their command's node.
    late_words: HashMap<usize, Vec<Node<'a>>>,
}

impl<'a> Reader<'a> {
    fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn read(&mut self, node: Node<'a>, parent: &str, children: &[Node<'a>]) {
        let opening = children.first().map_or("", Node::kind);
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => self.simple_command(node, children),
            "redirected_statement" => self.find_late_words(node, children),
            "file_redirect" => self.redirection(node, children),
            "variable_assignment" if !matches!(parent, "command" | "declaration_command" | "variable_assignment") => {
                self.assignment(unquote(self.text(node)).text);
            }
            "for_statement" => {
                let variable = node.child_by_field_name("variable").map_or("", |name| self.text(name));
                self.assignment(format!("{variable}="));
            }
            "test_command" => self.keyword(opening),
            "c_style_for_statement" => self.keyword("(("),
            "compound_statement" if opening == "((" => self.keyword("(("),
            "arithmetic_expansion" if !is_plain_arithmetic(self.text(node).trim_start_matches('$')) => {
                self.keyword("((")
            }
            "subscript" | "array" if self.text(node).split('[').skip(1).any(|index| !is_plain_arithmetic(index)) => {
                self.keyword("((");
            }
            "expansion" => self.expansion(node, children),
            _ => {}
        }
    }

    fn keyword(&mut self, word: &str) {
        self.parsed.commands.push(SimpleCommand { words: vec![word.into()], literal: vec![true], assignments: vec![] });
    }

    fn assignment(&mut self, assignment: String) {
        self.parsed.commands.push(SimpleCommand { assignments: vec![assignment], ..SimpleCommand::default() });
    }

    fn simple_command(&mut self, node: Node, children: &[Node<'a>]) {
        let mut command = SimpleCommand::default();
        let late_words = self.late_words.remove(&node.id()).unwrap_or_default();
        for child in children.iter().chain(&late_words) {
            match child.kind() {
                "file_redirect" => self.parsed.understood &= words_after_target(*child).is_empty(),
                "herestring_redirect" | "comment" => {}
                "variable_assignment" if command.words.is_empty() => {
                    command.assignments.push(unquote(self.text(*child)).text);
                }
                kind => {
                    let word = unquote(self.text(*child));
                    self.parsed.understood &= !word.broken || kind == "variable_assignment";
                    command.words.push(word.text);
                    command.literal.push(word.literal);
                }
            }
        }
        self.parsed.commands.push(command);
    }

    fn find_late_words(&mut self, node: Node<'a>, children: &[Node<'a>]) {
        let words: Vec<Node> = children.iter().flat_map(|child| words_after_target(*child)).collect();
        if words.is_empty() {
            return;
        }
        let mut owner = node.child_by_field_name("body").unwrap_or(node);
        while matches!(owner.kind(), "list" | "pipeline" | "negated_command")
            && let Some(last) = owner.children(&mut owner.walk()).last()
        {
            owner = last;
        }
        self.late_words.entry(owner.id()).or_default().extend(words);
    }

    fn redirection(&mut self, node: Node, children: &[Node]) {
        let operator = children.iter().find(|child| !child.is_named()).map_or("", Node::kind);
        let Some(target) = node.child_by_field_name("destination").filter(|_| !operator.ends_with('-')) else { return };
        let word = unquote(self.text(target));
        // Bash ends `>& -x` at the dash, and expands the word after `>&` a second time.
        let is_tricky =
            word.text.starts_with('-') || word.text.contains(['$', '`', '(', '\\', '\'', '"', '*', '?', '[']);
        self.parsed.understood &= !(word.broken || (operator.ends_with('&') && is_tricky));
        let is_descriptor = !word.text.is_empty()
            && word.text.strip_suffix('-').unwrap_or(&word.text).bytes().all(|byte| byte.is_ascii_digit());
        let opens_no_file = target.kind() == "process_substitution" || (operator == ">&" && is_descriptor);
        if operator.contains('>') && !opens_no_file {
            self.parsed.writes.push(FileWrite { target: word.text, literal: word.literal });
        }
    }

    /// `${name:=value}` assigns, and the offset in `${name:offset}` is arithmetic.
    fn expansion(&mut self, node: Node, children: &[Node]) {
        let name = children.get(1).map_or("", |name| self.text(*name));
        let Some(operator) = children.get(2) else { return };
        let rest = self.source.get(operator.end_byte()..node.end_byte()).unwrap_or_default();
        match operator.kind() {
            "=" | ":=" => self.assignment(format!("{name}={}", rest.strip_suffix('}').unwrap_or(rest))),
            ":" if !is_plain_arithmetic(rest) => self.keyword("(("),
            _ => {}
        }
    }
}

fn is_plain_arithmetic(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b" +-*/%<>=!&|^~?:,@()[]}".contains(&byte))
}

/// The words that the grammar put in a redirection although they are arguments.
fn words_after_target(redirection: Node<'_>) -> Vec<Node<'_>> {
    let field = |name| redirection.children_by_field_name(name, &mut redirection.walk()).collect::<Vec<_>>();
    match redirection.kind() {
        "file_redirect" => {
            let closes = redirection.children(&mut redirection.walk()).any(|child| child.kind().ends_with("&-"));
            field("destination").into_iter().skip(usize::from(!closes)).collect()
        }
        "heredoc_redirect" => field("redirect").into_iter().flat_map(words_after_target).collect(),
        _ => Vec::new(),
    }
}
