//! Read the documentation

import "std/cli" as cli;
import "cli/shared/reference" as reference;

/// Describe a tool, agent, skill or Rhai function; with no name, the Rhai API
/// @param name: string?
fn cli_doc(name) {
    if name == () { return if flags().json { print_json(catalog("functions")) } else { print(reference::page()) }; }
    cli::show_notes();
    if flags().json { print_json(cli::or_refuse(|| doc_data(name))) } else { print(cli::or_refuse(|| doc(name))) }
}
