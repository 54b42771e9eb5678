//! What is settled before the first session: trust in the project, its repository, and the model.

use std::path::Path;

use pinfold::agent::{AgentOptions, Client, ModelOptions, Provider};
use pinfold::settings::{Project, Saved, Settings};

use crate::Error;
use crate::text::Line;
use crate::text::style::FAINT;
use crate::ui::Ui;
use crate::view::{Question, Reply};

/// The settings to start with and, if they name none, the model. `None` if the user backs out.
pub(crate) async fn prepare(
    ui: &Ui,
    mut settings: Settings,
) -> Result<Option<(Settings, Option<ModelOptions>)>, Error> {
    let mut declined = Vec::new();
    // Trust in one file can change what the next would widen, so each is read afresh.
    while let Some(project) = (settings.projects().iter())
        .find(|it| !it.is_trusted() && !declined.contains(&it.path().to_owned()))
    {
        match ui.ask(about_trust(project, &settings)).await {
            Reply::Key('y') => {
                project.trust()?;
                settings = settings.reload()?;
            }
            Reply::Key(_) => declined.push(project.path().to_owned()),
            _ => return Ok(None),
        }
    }
    if let Some(top) = settings.undecided_repository() {
        let Reply::Key(answer) = ui.ask(about_repository(top)).await else {
            return Ok(None);
        };
        match settings.save(&Saved::WholeRepository(answer == 'y')) {
            Ok(_) => settings = settings.reload()?,
            Err(cause) => ui.warn(format!(
                "The answer was not saved, so the repository stays closed unless you pass \
                 --whole-repository: {cause}"
            )),
        }
    }
    settings.notices().iter().for_each(|notice| ui.warn(notice));
    if !settings.model_options().name().is_empty() {
        return Ok(Some((settings, None)));
    }

    let Some(model) = choose_model(ui, &settings, &settings.model_options()).await else {
        return Ok(None);
    };
    match settings.save(&as_saved(&model)) {
        Ok(file) => ui.note(format!(
            "Saved {} in {}. /model changes it.",
            model.name(),
            file.display()
        )),
        Err(cause) => ui.warn(format!(
            "The model holds for this session, but was not saved: {cause}"
        )),
    }
    // The settings may be stale if this fails, but the model is passed on by itself.
    Ok(Some((settings.reload().unwrap_or(settings), Some(model))))
}

pub(crate) fn as_saved(model: &ModelOptions) -> Saved {
    Saved::Model {
        model: model.name().into(),
        base_url: model.base_url.clone(),
    }
}

fn about_trust(project: &Project, settings: &Settings) -> Question {
    let file = project
        .path()
        .strip_prefix(settings.workspace())
        .unwrap_or(project.path());
    let widenings = project.widenings().iter();
    let choices = [('y', "trust it"), ('n', "go on without these")];
    Question::keys("Trust this project's settings?", choices)
        .line(Line::plain(format!(
            "{} would widen the policy:",
            file.display()
        )))
        .line(Line::default())
        .body(widenings.map(|it| (Line::new("│ ", FAINT), Line::plain(it.to_string()))))
        .line(Line::default())
        .line(Line::new(
            "Trust lasts until the file changes. What it restricts holds either way.",
            FAINT,
        ))
}

fn about_repository(top: &Path) -> Question {
    let choices = [('y', "open it"), ('n', "only the workspace, without git")];
    Question::keys("Open the whole repository?", choices)
        .line(Line::plain(format!(
            "The workspace is part of the git repository in {}.",
            top.display()
        )))
        .line(Line::plain(
            "Git works only if all of it can be read. The rest stays read-only.",
        ))
        .line(Line::default())
        .line(Line::new(
            "The answer is saved for this workspace, as sandbox.whole_repository.",
            FAINT,
        ))
}

/// Asks for a provider, a name and perhaps an address. It contacts no server.
pub(crate) async fn choose_model(
    ui: &Ui,
    settings: &Settings,
    current: &ModelOptions,
) -> Option<ModelOptions> {
    let is_set = |name: &&&str| settings.variable(name).is_some_and(|it| !it.is_empty());
    let mut providers = Vec::from_iter(Provider::ALL);
    providers.sort_by_key(|provider| !provider.key_variables.iter().any(|name| is_set(&name)));
    let describe = |provider: &&Provider| {
        let note = match (provider.name, provider.key_variables.iter().find(is_set)) {
            ("ollama", _) => "a model on this machine; no key".into(),
            ("compatible", _) => "any Chat Completions server, such as llama.cpp or vLLM".into(),
            (_, Some(name)) => format!("{name} is set"),
            (_, None) => format!("needs {}", provider.key_variables.join(" or ")),
        };
        (format!("{:13}", provider.name), note)
    };
    let mut problem = None::<String>;
    loop {
        let items = providers.iter().map(describe).collect();
        let mut list = Question::list("Choose a model's provider", items);
        if let Some(problem) = problem.take() {
            list = list.text(&problem);
        }
        let Reply::Item(index) = ui.ask(list).await else {
            return None;
        };
        if let Some(model) = fill_in(ui, providers[index], current).await {
            match Client::new(AgentOptions::new(settings.options(), model.clone())) {
                Ok(_) => return Some(model),
                Err(error) => problem = Some(error.to_string()),
            }
        }
    }
}

async fn fill_in(ui: &Ui, provider: &Provider, current: &ModelOptions) -> Option<ModelOptions> {
    let placeholder = match provider.name {
        "ollama" => "As `ollama list` prints it",
        "openrouter" => "VENDOR/NAME, as its catalog has it",
        _ => "Its name, as the provider's API knows it",
    };
    let title = format!("Which {} model?", provider.name);
    let Reply::Text(name) = ui.ask(Question::field(title, "", placeholder)).await else {
        return None;
    };
    let mut model = current.switched_to(&format!("{}/{name}", provider.name));
    if provider.default_url.is_none() {
        let known = model.base_url.as_deref().unwrap_or_default();
        let field = Question::field("At which address?", known, "Such as http://127.0.0.1:8080");
        let Reply::Text(address) = ui.ask(field).await else {
            return None;
        };
        if address != known {
            model = model.base_url(address).trust_base_url(true);
        }
    }
    Some(model)
}
