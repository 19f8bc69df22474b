//! Finds a decision that a script makes and then throws away, as `if x { deny("no"); } allow()` does.
//!
//! Such a policy would permit what its author meant to refuse, so it must not load.

use rhai::{AST, ASTNode, Expr, FnCallExpr, Position, ScriptFnMetadata, Stmt};

const DECISIONS: [(&str, usize); 5] = [("stop", 1), ("deny", 1), ("confirm", 0), ("confine", 0), ("allow", 0)];

/// The line of the first such decision.
pub fn line_of_dropped_decision(ast: &AST) -> Option<usize> {
    let is_users_own = |name: &str| ast.iter_functions().any(|function| function.name == name);
    let mut search = Search(DECISIONS.into_iter().filter(|(name, _)| !is_users_own(name)).collect());
    let alone = |function: &ScriptFnMetadata| {
        // Rhai's `clone_functions_only_filtered` does not filter.
        let mut alone = ast.clone_functions_only();
        alone.retain_functions(|_, _, name, arity| name == function.name && arity == function.params.len());
        alone
    };
    let functions: Vec<_> = ast.iter_functions().map(|function| (alone(&function), function)).collect();
    let deciders =
        functions.iter().filter(|(code, _)| search.is_decider(code)).map(|(_, it)| (it.name, it.params.len()));
    search.0.extend(deciders.collect::<Vec<_>>());
    functions.iter().filter_map(|(code, _)| search.in_function(code)?.line()).min()
}

/// The functions that give a decision, by name and number of parameters.
struct Search<'a>(Vec<(&'a str, usize)>);

impl Search<'_> {
    fn is_decider(&self, only_function: &AST) -> bool {
        let (mut returns_one, mut ends_in_one) = (false, false);
        only_function.walk(&mut |path| {
            if let Some(ASTNode::Stmt(Stmt::Return(Some(value), ..))) = path.last() {
                returns_one |= self.value_of_expression(value).is_some();
            }
            if let [ASTNode::Stmt(statement)] = path {
                ends_in_one = self.value_of(statement).is_some();
            }
            true
        });
        returns_one || ends_in_one
    }

    fn in_function(&self, only_function: &AST) -> Option<Position> {
        let (mut found, mut of_previous_statement) = (None, None);
        only_function.walk(&mut |path| {
            if let [ASTNode::Stmt(statement)] = path {
                found = std::mem::replace(&mut of_previous_statement, self.value_of(statement));
            }
            let blocks = match path.last() {
                Some(ASTNode::Stmt(statement)) => blocks_of(statement),
                Some(ASTNode::Expr(Expr::Stmt(block))) => vec![block.statements()],
                _ => Vec::new(),
            };
            let mut not_last = blocks.into_iter().flat_map(|block| block.iter().rev().skip(1));
            found = found.or_else(|| not_last.find_map(|statement| self.value_of(statement)));
            found.is_none()
        });
        found
    }

    /// Where a decision is made that could be the value of `statement`.
    fn value_of(&self, statement: &Stmt) -> Option<Position> {
        match statement {
            Stmt::FnCall(call, position) => self.decides(call).then_some(*position),
            Stmt::Expr(expression) => self.value_of_expression(expression),
            Stmt::Switch(switch, _) => switch.1.expressions.iter().find_map(|case| self.value_of_expression(&case.rhs)),
            _ => blocks_of(statement).into_iter().find_map(|block| self.value_of(block.last()?)),
        }
    }

    fn value_of_expression(&self, expression: &Expr) -> Option<Position> {
        match expression {
            Expr::FnCall(call, position) => self.decides(call).then_some(*position),
            Expr::Stmt(block) => self.value_of(block.statements().last()?),
            _ => None,
        }
    }

    fn decides(&self, call: &FnCallExpr) -> bool {
        call.name == "on_tool" || call.namespace.is_empty() && self.0.contains(&(call.name.as_str(), call.args.len()))
    }
}

fn blocks_of(statement: &Stmt) -> Vec<&[Stmt]> {
    match statement {
        Stmt::If(flow, _) | Stmt::While(flow, _) | Stmt::Do(flow, ..) | Stmt::TryCatch(flow, _) => {
            vec![flow.body.statements(), flow.branch.statements()]
        }
        Stmt::For(each, _) => vec![each.2.body.statements()],
        Stmt::Block(block) => vec![block.statements()],
        _ => Vec::new(),
    }
}
