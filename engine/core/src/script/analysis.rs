//! Reads from a script's syntax what its functions call, without running it.

use std::collections::{HashMap, HashSet};

use rhai::{AST, ASTNode, Expr, FnPtr, Stmt};

pub const STORE_NAMES: [&str; 4] = ["state", "project_state", "conversation_state", "run_state"];

/// The functions through which a script can come to wait, and those that hide what it calls.
#[rustfmt::skip]
const WAITING: &[&str] = &[
    "agent", "agents", "apropos", "args", "as_finished", "ask", "background", "check_extension", "conversations", "doc",
    "exec", "exit", "file_times", "glob", "grants", "http", "modes", "once", "reload", "remove_stored", "revoke",
    "set_env", "skill", "skills", "sleep", "stop_background", "stored", "tool", "tools", "traced", "wait_all",
    "wait_any", "with_process", "workspace", "Fn", "range",
];

pub struct Call {
    /// The name that its module was imported as.
    pub module: Option<String>,
    pub name: String,
    pub is_method: bool,
    /// How many arguments it has, without a method's object.
    pub arity: usize,
    pub line: Option<usize>,
    /// It stands in a `try`, so the script may expect it to fail.
    pub is_tried: bool,
}

#[derive(Default)]
struct Body {
    calls: Vec<Call>,
    /// It imports, loops with no plain end, or uses a name that may be a tool's object.
    may_be_slow: bool,
}

/// The top-level statements have this name.
const TOP: &str = "";

pub struct Outline {
    bodies: HashMap<String, Body>,
    /// The paths that are imported, by the names that they get.
    pub imports: Vec<(String, String)>,
}

impl Outline {
    pub fn of(ast: &AST) -> Self {
        let mut outline = Self { bodies: HashMap::new(), imports: Vec::new() };
        let constants: HashSet<&str> = ast
            .statements()
            .iter()
            .filter_map(|it| if let Stmt::Var(var, ..) = it { Some(var.0.name.as_str()) } else { None })
            .collect();
        outline.read(TOP, &ast.clone_statements_only(), &constants);
        for name in ast.iter_functions().map(|function| function.name).collect::<HashSet<_>>() {
            // Rhai gives no way into one function's body but to walk a script that has no other.
            let mut alone = ast.clone_functions_only();
            alone.retain_functions(|_, _, other, _| other == name);
            outline.read(name, &alone, &constants);
        }
        outline
    }

    fn read(&mut self, name: &str, code: &AST, constants: &HashSet<&str>) {
        let body = self.bodies.entry(name.into()).or_default();
        walk(code, &mut |path| {
            let is_tried = || path.iter().any(|node| matches!(node, ASTNode::Stmt(Stmt::TryCatch(..))));
            let mut add = |module, name: &str, is_method, arity, line| {
                body.calls.push(Call { module, name: name.into(), is_method, arity, line, is_tried: is_tried() });
            };
            match path[path.len() - 1] {
                ASTNode::Stmt(Stmt::FnCall(call, at)) | ASTNode::Expr(Expr::FnCall(call, at))
                    if call.op_token.is_none() =>
                {
                    add(
                        (!call.namespace.is_empty()).then(|| call.namespace.root().into()),
                        &call.name,
                        false,
                        call.args.len(),
                        at.line(),
                    );
                }
                ASTNode::Expr(Expr::MethodCall(call, at)) => add(None, &call.name, true, call.args.len(), at.line()),
                ASTNode::Expr(Expr::DynamicConstant(value, at)) => {
                    value
                        .read_lock::<FnPtr>()
                        .into_iter()
                        .for_each(|closure| add(None, closure.fn_name(), true, 0, at.line()));
                }
                ASTNode::Expr(Expr::Variable(variable, ..)) if variable.0.is_none() && !name.starts_with("anon$") => {
                    body.may_be_slow |=
                        !STORE_NAMES.contains(&variable.1.as_str()) && !constants.contains(variable.1.as_str());
                }
                ASTNode::Stmt(Stmt::Import(import, _)) => {
                    body.may_be_slow = true;
                    if let Expr::StringConstant(path, _) = &import.0 {
                        self.imports.push((import.1.name.to_string(), path.to_string()));
                    }
                }
                ASTNode::Stmt(Stmt::While(..) | Stmt::Do(..)) => body.may_be_slow = true,
                ASTNode::Stmt(Stmt::For(each, _)) => {
                    body.may_be_slow |= match &each.2.expr {
                        Expr::FnCall(call, _) => call.op_token.is_some(),
                        Expr::DynamicConstant(value, _) => !value.is_array(),
                        _ => false,
                    };
                }
                _ => {}
            }
        });
    }

    pub fn defines(&self, function: &str) -> bool {
        self.bodies.contains_key(function)
    }

    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.bodies.keys().map(String::as_str)
    }

    /// The bodies that a call of `function` may run: its own, the top level's, and all that those call.
    fn reached_from<'a>(&'a self, function: &'a str) -> Vec<&'a Body> {
        let (mut seen, mut left, mut bodies) = (HashSet::new(), vec![function, TOP], Vec::new());
        while let Some(name) = left.pop() {
            if let Some(body) = self.bodies.get(name).filter(|_| seen.insert(name)) {
                left.extend(body.calls.iter().filter(|call| call.module.is_none()).map(|call| call.name.as_str()));
                bodies.push(body);
            }
        }
        bodies
    }

    pub fn calls_from<'a>(&'a self, function: &'a str) -> impl Iterator<Item = &'a Call> {
        self.reached_from(function).into_iter().flat_map(|body| &body.calls)
    }

    /// Whether a function needs a thread of its own. In doubt, it does.
    pub fn may_wait(&self, function: &str) -> bool {
        self.reached_from(function).iter().any(|body| {
            body.may_be_slow
                || body.calls.iter().any(|call| call.module.is_some() || WAITING.contains(&call.name.as_str()))
        })
    }
}

/// Rhai's own walk leaves out the arguments of a method and the value of a `break`.
fn walk(code: &AST, visit: &mut dyn FnMut(&[ASTNode])) {
    fn with_rest(path: &[ASTNode], outer: &[ASTNode], visit: &mut dyn FnMut(&[ASTNode])) -> bool {
        let whole = [outer, path].concat();
        visit(&whole);
        let rest: Vec<&Expr> = match path.last() {
            Some(ASTNode::Expr(Expr::MethodCall(call, _))) => call.args.iter().collect(),
            Some(ASTNode::Stmt(Stmt::BreakLoop(Some(value), ..))) => vec![value],
            _ => Vec::new(),
        };
        rest.iter().all(|inner| inner.walk(&mut Vec::new(), &mut |path: &[ASTNode]| with_rest(path, &whole, visit)))
    }
    code.walk(&mut |path: &[ASTNode]| with_rest(path, &[], visit));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_that_waits_is_known() {
        let sections = crate::shipped::text("std/natives.txt").unwrap().split("\n# ");
        let waiting = sections.filter(|it| ["Agents", "Tools", "Programs"].iter().any(|title| it.starts_with(title)));
        let entries = waiting.flat_map(|section| section.split("\n\n").skip(1));
        // A method needs a value, which only one of the others can give.
        for name in entries.filter_map(|entry| entry.split('(').next()).filter(|it| !it.contains('.')) {
            assert!(WAITING.contains(&name), "{name}");
        }
    }
}
