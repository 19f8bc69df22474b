//! The set-ups that an eval compares. Each has a `name`, and as `setup` its changes for `with_setup`.

/// The present set-up and one for each file, each with every model.
fn of(files, models) {
    let variants = [#{ name: "baseline", setup: #{} }];
    for file in files {
        if !exists(file) { throw `${file}: no such file`; }
        let name = real_path(file).split("/")[-1].replace_all(`(?i)\.(rhai|toml)$`, "");
        variants.push(#{ name: name, setup: setup_of(real_path(file), name) });
    }
    if models.len() > 1 {
        let each = variants;
        variants = [];
        for model in models {
            for it in each {
                let name = if it.setup.is_empty() { model } else { `${model} + ${it.name}` };
                variants.push(#{ name: name, setup: it.setup + #{ model: model } });
            }
        }
    }
    let names = [];
    for at in 0..variants.len() {
        names.push(variants[at].name);
        let count = names.filter(|name| name == variants[at].name).len();
        if count > 1 { variants[at].name += ` (${count})`; }
    }
    variants
}

private fn setup_of(file, name) {
    if file.to_lower().ends_with(".toml") {
        let settings = #{};
        try { settings = parse_toml(read_text(file)); } catch (error) { throw file + error.replace_all("^TOML", ""); }
        // Otherwise --model would win over it.
        return #{ settings: settings, model: settings.model };
    }
    if name !in ["policy", "roster", "context"] { return #{ extensions: [file] }; }
    let scripts = #{};
    scripts[name] = read_text(file);
    #{ scripts: scripts }
}

/// What makes a variant what it is, in a form to compare later. It throws if the variant cannot run.
fn identity(variant) {
    let job = with_setup(variant.setup, || {
        let own = catalog("extensions").filter(|it| it.enabled && it.path != ()) + catalog("scripts").own;
        let texts = [];
        for it in own { try { texts.push(read_text(it.path)); } catch { } }
        #{ model: catalog("model").model, scripts: texts }
    }).wait();
    if job.error != () { throw `${variant.name}: ${job.error}`; }
    #{ model: job.data.model, digest: sha256(to_json([job.data.scripts, variant.setup.settings, variant.setup.scripts])) }
}
