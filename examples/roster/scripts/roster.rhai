import "builtin/roster" as base;

fn roster() {
    base::roster() + #{ critic: #{ description: "Finds the flaw in a plan.", tools: "read-only", prompt: "Find the flaw." } }
}
