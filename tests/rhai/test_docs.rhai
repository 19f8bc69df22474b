import "std/docs" as docs;

fn test_a_function_is_described_by_its_contract() {
    let text = #{ kind: "scalar", name: "str" };
    assert_eq(docs::typed(#{ name: "path", "type": text, required: false }), "path: str (optional)");
    assert_eq(docs::heading(#{ name: "greet", signature: "who", returns: text }), "greet(who) -> str");
    assert_contains(docs::describe("agent", #{ name: "a", description: "Helps.", tools: "full", prompt: "Help." }), "tools: full");
}
