//! Gives the agent the tool `web_search`, over SearXNG, Brave or Tavily.
//! @when script.web_search
//!
//! It needs one of them. For Brave or Tavily, set the environment variable BRAVE_API_KEY or TAVILY_API_KEY.
//! For SearXNG, whose settings.yml must list `json` under `search.formats`, add this to config.toml:
//!
//!     [script.web_search]
//!     url = "http://localhost:8888"
//!
//! There, `service = "searxng"`, `"brave"` or `"tavily"` chooses among several, and `results = 8` says how many to get.
//! Each search asks for approval, unless `allow_tools` under [permissions] has "web_search".

/// Search the web. Gives titles, addresses and excerpts; web_fetch reads a page.
/// @tool
/// @tag observation
/// @gate approve
/// @param query: string
fn web_search(query) {
    let settings = config().script.web_search;
    let count = settings.results ?? 8;
    let found = switch settings.service ?? first_set_up(settings) {
        "searxng" => searxng(query, settings.url ?? "http://localhost:8888"),
        "brave" => brave(query, count, settings.url ?? "https://api.search.brave.com"),
        "tavily" => tavily(query, count, settings.url ?? "https://api.tavily.com"),
        _ => throw "no search service is set up; `rhagent extension enable web-search` tells the user how",
    };
    let entries = found.extract(0, count).map(|it| [one_line(it.title), it.url, one_line(it.content).shorten(500)].join("\n"));
    if entries.is_empty() { "No results." } else { entries.join("\n\n") }
}

private fn first_set_up(settings) {
    if settings.url != () { "searxng" } else if has_key("BRAVE_API_KEY") { "brave" } else if has_key("TAVILY_API_KEY") { "tavily" }
}

private fn searxng(query, url) {
    let answer = http(below(url, "search"), #{ query: #{ q: query, format: "json" } });
    if answer.status == 403 { throw "SearXNG refuses to answer in JSON; its settings.yml must list json under search.formats"; }
    let found = json_of("SearXNG", answer);
    let failures = (found.unresponsive_engines ?? []).map(|it| it.join(": "));
    if found.results == [] && !failures.is_empty() { throw "SearXNG's engines failed: " + failures.join(", "); }
    found.results ?? []
}

private fn brave(query, count, url) {
    let answer = http(below(url, "res/v1/web/search"), #{
        query: #{ q: query, count: min(count, 20), text_decorations: false },
        headers: #{ "Accept": "application/json", "X-Subscription-Token": key("BRAVE_API_KEY") },
    });
    (json_of("Brave", answer).web?.results ?? []).map(|it| it + #{ content: it.description })
}

private fn tavily(query, count, url) {
    let answer = http(below(url, "search"), #{
        json: #{ query: query, max_results: min(count, 20) },
        headers: #{ "Authorization": "Bearer " + key("TAVILY_API_KEY") },
    });
    json_of("Tavily", answer).results ?? []
}

private fn json_of(service, answer) {
    if answer.status == 200 && type_of(answer.json) == "map" { return answer.json; }
    throw `${service} answered ${answer.status}: ${one_line(answer.text).shorten(300)}`;
}

private fn has_key(variable) { (env(variable) ?? "") != "" }

private fn key(variable) { if has_key(variable) { trim(env(variable)) } else { throw `${variable} is not set` } }

private fn below(url, path) { url.replace_all("(/search)?/*$", "") + "/" + path }

private fn one_line(text) { `${text}`.replace_all(`</?strong>`, "").find_all(`\S+`).join(" ") }
