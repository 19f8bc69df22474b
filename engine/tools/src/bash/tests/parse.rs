//! Checks what the parser reports for single command lines.

use super::super::parse_command;

/// Commands are separated by ` ; `, words by `,`, and a word that is not literal ends in `…`.
#[track_caller]
fn check(line: &str, expected: &str) {
    let parsed = parse_command(line);
    let mark = |text: &String, literal: bool| format!("{text}{}", if literal { "" } else { "…" });
    let commands = parsed.commands.iter().map(|command| {
        let words = command.words.iter().zip(&command.literal).map(|(word, literal)| mark(word, *literal));
        command.assignments.iter().map(|text| format!("[{text}]")).chain(words).collect::<Vec<_>>().join(",")
    });
    let writes = parsed.writes.iter().map(|write| format!(">{}", mark(&write.target, write.literal)));
    assert_eq!(commands.chain(writes).collect::<Vec<_>>().join(" ; "), expected, "{line}");
    assert!(parsed.understood, "not understood: {line}");
}

#[test]
fn quotes_are_removed_as_bash_removes_them() {
    check(r#"g"i"t 'a b' c\ d "e\"\f" $'\x41\n' '' 語"#, "git,a b,c d,e\"\\f,A\n,,語");
    check("cargo test \\\n  --all # why", "cargo,test,--all");
    check("git show HEAD~1 '$(x)' \"a$\"", "git,show,HEAD~1,$(x),a$");
    check("", "");
}

#[test]
fn expansions_and_patterns_are_not_literal() {
    check(r#"ls "$HOME/x" *.rs ~ a{1..3} '*' ${x:-y}"#, "ls,$HOME/x…,*.rs…,~…,a{1..3}…,*,${x:-y}…");
    check("find . -exec wc {} +", "find,.,-exec,wc,{},+");
}

#[test]
fn commands_are_found_wherever_they_are() {
    check("a && b | c; (d) & { e; }\nf", "a ; b ; c ; d ; e ; f");
    check("a \"$(b `c`)\" <(d)", "a,$(b `c`)…,<(d)… ; b,`c`… ; c ; d");
    check("for f in $(a); do b; done", "[f=] ; a ; b");
    check("if [ -f x ]; then a; else b; fi; while c; do d; done", "[ ; a ; b ; c ; d");
    check("[ $(a | b) -gt $# ]", "[ ; a ; b");
    check("case $x in a) b;; *) c;; esac", "b ; c");
    check("cat <<EOF | a\ntext $(b)\nEOF\nc", "cat ; a ; b ; c");
    check("python3 - <<EOF\nprint(1)\nEOF", "python3,-");
    check("cat > a <<EOF\n  $b\nEOF\n", "cat ; >a");
    check("cat <<-EOF > a\n\tb\n\tEOF", "cat ; >a");
    check("cat <<'EOF'\n`a` $(b)\nEOF", "cat");
    check("a -m \"$(cat <<'EOF'\nit's\nEOF\n)\"", "a,-m,$(cat <<'EOF'\nit's\nEOF\n)… ; cat");
}

#[test]
fn assignments_are_reported() {
    check("A=1 B='x y' make", "[A=1],[B=x y],make");
    check("PATH=.; ls", "[PATH=.] ; ls");
    check("export A=1", "export,A=1");
    check("ls ${A:=1}", "ls,${A:=1}… ; [A=1]");
}

#[test]
fn arithmetic_on_variables_counts_as_a_command() {
    check("ls $((1 + 2))", "ls,$((1 + 2))…");
    check("ls $((x)) ${a[i]} ${b:i}", "ls,$((x))…,${a[i]}…,${b:i}… ; (( ; (( ; ((");
}

#[test]
fn only_redirections_into_files_are_writes() {
    check("a >b 2>>c &>d >|e >&f >\"$g\"", "a ; >b ; >c ; >d ; >e ; >f ; >$g…");
    check("a <b 2>&1 >&2 2>&- ", "a");
    check("a > >(b)", "a ; b");
    check("a <<< b", "a");
}

#[test]
fn words_after_a_redirection_belong_to_the_command() {
    check("git >log push -f", "git,push,-f ; >log");
    check("a | git 2>&1 push", "a ; git,push");
}

#[test]
fn what_the_grammar_misreads_is_not_understood() {
    for line in [
        "ls 'open",
        "ls() { :; }",
        "l\\\ns",
        "ls\r\n",
        "cat <<EOF\n`rm a`\nEOF",
        "cat <<E'O'F\nEOF\nrm a\nE'O'F",
        "ls `ls \\`rm a\\``",
        "ls \"${x:-'$(rm a)'}\"",
        "ls ${x@P}",
        "ls ${!x}",
        "v={ { ls",
        "ls >& -a",
        "ls >&'$(rm a)'",
        "[ \nrm a ]",
        "ls {PATH}</dev/null",
    ] {
        assert!(!parse_command(line).understood, "{line}");
    }
}

#[test]
fn hostile_sizes_and_depths_are_not_understood() {
    let nested = format!("{}a{}", "$(".repeat(20_000), ")".repeat(20_000));
    for line in ["a ".repeat(1_000_000), nested, "(".repeat(100_000), "a <<b ".repeat(10_000), "\"${".repeat(30_000)] {
        assert!(!parse_command(&line).understood);
    }
}
