//! Turns options into a policy, an executor and a gate.

use std::sync::{Arc, Mutex};

use pinfold_gate::{Decision, Destination, Gate, GateConfig, SecretUse};
use pinfold_policy::compat::Signing;
use pinfold_policy::diagnostics::Withheld;
use pinfold_policy::git::Surroundings;
use pinfold_policy::{EnvFilter, EnvRule, PathOptions, Paths, Secrets, UserDirs, Variables};
use pinfold_sandbox::{Backend, Config, Executor, HostPorts, Network, Prefork};
use sha2::{Digest, Sha256};

use super::lender::Lender;
use super::{Controls, Parts, Sandbox};
use crate::approval::Approver;
use crate::control::Activity;
use crate::draft::Entered;
use crate::undo::{Recorder, Timeline};
use crate::{Action, Answer, Approval, Error, Event, Options, Standing};

impl Sandbox {
    pub(super) fn join(options: &Options, prefork: Option<Prefork>) -> Result<Self, Error> {
        let variables = options.user_variables();
        let scratch = prefork.as_ref().map(Prefork::tmpdir);
        let mut path_options = path_options(options, variables.clone());
        let draft = Entered::new(options, &mut path_options)?;
        let paths = Paths::open_with_scratch(path_options, scratch).map_err(Error::invalid)?;
        let mut environment = env_filter(options)?.apply(&variables);
        let secrets = environment
            .secrets
            .with(options.environment.secrets.iter().cloned())
            .in_workspace(&paths, &options.environment.revealed)
            .map_err(Error::invalid)?;
        if options.secrets.placeholders {
            secrets.show_placeholders(&paths).map_err(Error::invalid)?;
        }

        let network = &options.network;
        let policy = paths.current();
        let workspace = policy
            .draft()
            .map_or(policy.workspace(), |it| it.origin())
            .to_owned();
        let host_ports = draft.as_ref().map(|it| it.host_ports.clone());

        let config = sandbox_config(options);
        let stores = UserDirs::locate(&variables).map(|user| user.checkpoints());
        let timeline =
            stores.map(|it| Timeline::new(paths.clone(), secrets.clone(), it, options.undo.limits));
        let recorder = recorder(options, &paths, timeline.as_ref())?;
        let is_confined = config.backend != Backend::None;
        let controls = Controls {
            activity: Activity::new(secrets.clone()),
            server: Mutex::default(),
            runs_at_once: prefork.is_some(),
            is_shared: config.session,
        };
        // Built even where it will not be used, so that a bad rule is always an error.
        let gate = open_gate(
            options,
            variables,
            &paths,
            secrets.clone(),
            &controls.activity,
            host_ports.clone(),
        )?;
        let sockets = gate.host_sockets().clone();
        for (name, value) in sockets.variables() {
            environment.variables.set(name, value);
        }
        let gate = (is_confined && !network.unrestricted).then_some(gate);
        let lender = Lender::new(
            &options.secrets,
            paths.clone(),
            gate.clone(),
            secrets.clone(),
        )?;

        let mut withheld = Withheld {
            variables: environment.withheld,
            user_namespaces: is_confined && !config.allow_user_namespaces,
        };
        (withheld.variables).retain(|name| environment.variables.get(name).is_none());

        let seen = pinfold_files::Seen::default();
        let config = Config {
            env: environment
                .variables
                .iter()
                .map(|(n, v)| (n.to_owned(), v.to_owned()))
                .filter(|(name, _)| !options.environment.unset.contains(name))
                .collect(),
            network: gate
                .clone()
                .map_or(Network::Unrestricted, |gate| Network::Gated(Arc::new(gate))),
            host_ports: host_ports.filter(|_| gate.is_some()),
            host_sockets: sockets.paths(),
            journal: recorder
                .as_ref()
                .map(|it| seen.journal(paths.clone(), it.journal())),
            ..config
        };
        let sandbox = Self(Arc::new(Parts {
            executor: match prefork {
                Some(prefork) => Executor::with_prefork(paths.clone(), config, prefork),
                None => Executor::new(paths.clone(), config),
            },
            observer: options.observer.clone(),
            surroundings: Surroundings::of(&paths.current())
                .filter(|_| is_confined)
                .map(Mutex::new),
            timeline,
            recorder,
            lender: Mutex::new(lender),
            seen,
            workspace,
            paths,
            gate,
            sockets,
            secrets,
            withheld,
            controls,
            is_confined,
            draft,
            for_drafts: options.for_drafts(),
        }));
        sandbox.pick_ports().map(|()| sandbox)
    }
}

/// `None` if nothing is to be kept, or nothing can be written.
fn recorder(
    options: &Options,
    paths: &Paths,
    timeline: Option<&Timeline>,
) -> Result<Option<Recorder>, Error> {
    let rules = &options.undo;
    if rules.is_off || options.surface.read_only {
        return Ok(None);
    } else if let Some(shared) = &rules.recorder {
        return Ok(Some(shared.under(paths.clone())));
    }
    let homeless =
        "undo has no place for what it keeps; set HOME or XDG_STATE_HOME, or pass --no-undo";
    let timeline = timeline.ok_or_else(|| Error::invalid(homeless))?;
    timeline.check()?;
    let origin = rules.origin.as_deref().unwrap_or("library");
    Ok(Some(Recorder::new(timeline.clone(), origin)))
}

/// All of the sandbox's settings that need no policy.
pub(super) fn sandbox_config(options: &Options) -> Config {
    let (network, execution) = (&options.network, &options.execution);
    let backend = if execution.unconfined {
        Backend::None
    } else {
        execution.backend
    };
    let is_open = backend == Backend::None || network.unrestricted;
    Config {
        backend,
        session: execution.session,
        network: if is_open {
            Network::Unrestricted
        } else {
            Network::None
        },
        limits: pinfold_sandbox::Limits {
            max_memory: execution.max_memory,
            max_processes: execution.max_processes.map(u64::from),
            max_temp_bytes: execution.max_temp_bytes,
        },
        signing: match (options.commits.signed, options.commits.unsigned) {
            (true, _) => Signing::ByHost,
            (false, true) => Signing::Skipped,
            (false, false) => Signing::Refused,
        },
        allow_user_namespaces: execution.allow_user_namespaces,
        allow_loopback: network.allow_loopback,
        helper_path: execution.helper_path.clone(),
        accept_loss: execution.accept_loss.clone(),
        expected_in_home: execution.expected_in_home.clone(),
        ..Config::default()
    }
}

fn path_options(options: &Options, variables: Variables) -> PathOptions {
    let rules = options.paths.clone();
    let mut paths = PathOptions::new(&options.workspace.path);
    paths.workspace_source = options.workspace.source.clone();
    paths.read_roots = rules.read_roots;
    paths.writable_roots = rules.writable_roots;
    paths.hidden = rules.hidden;
    paths.read_only = rules.read_only;
    paths.allow_outside_workspace = rules.allow_outside_workspace;
    paths.whole_repository = rules.whole_repository;
    paths.no_writable_roots = options.surface.read_only;
    paths.settings_files = rules.settings_files;
    paths.config_root = rules.config_root;
    paths.state_dir = rules.state_dir;
    paths.unprotect = rules.unprotect;
    paths.programs = rules.programs;
    paths.caches = rules.caches;
    paths.credentials = rules.credentials;
    paths.shadowed = rules.shadowed;
    paths.reserved = rules.reserved;
    paths.accept_loss = options.execution.accept_loss.clone();
    paths.private_home = private_home(options);
    paths.variables = variables;
    paths
}

/// The name of its folder. A server's own name can be any text.
fn private_home(options: &Options) -> Option<String> {
    let of_server = |name| format!("mcp-{:.16x}", Sha256::digest(name));
    let name = options.execution.server.as_ref().map(of_server);
    let name = name.or_else(|| options.execution.agent_home.clone());
    (!options.execution.throwaway_home).then(|| name.unwrap_or_else(|| "main".into()))
}

fn env_filter(options: &Options) -> Result<EnvFilter, Error> {
    let chosen = options.environment.chosen.iter();
    let rules = chosen.map(|(name, value)| EnvRule::new(name, value.clone()));
    Ok(EnvFilter {
        rules: rules.collect::<Result<_, _>>().map_err(Error::invalid)?,
        allow_list: options.environment.allow_list.clone(),
    })
}

fn open_gate(
    options: &Options,
    variables: Variables,
    paths: &Paths,
    secrets: Secrets,
    activity: &Activity,
    host_ports: Option<HostPorts>,
) -> Result<Gate, Error> {
    let hosts = options.network.hosts.iter();
    let rules = hosts.map(|(rule, source)| rule.parse().map(|rule| (rule, source.clone())));
    let sockets = options.network.sockets.iter();
    let config = GateConfig {
        rules: rules.collect::<Result<_, _>>().map_err(Error::invalid)?,
        publish: options.network.publish.clone(),
        host_ports,
        sockets: sockets
            .map(|it| paths.current().workspace().join(it))
            .collect(),
        ssh_agent: options.network.ssh_agent,
        paths: Some(paths.clone()),
        variables,
        ..GateConfig::default()
    };
    let gate = Gate::new(config).map_err(Error::invalid)?;
    let approver = options.approver.clone();
    gate.set_approver(approver.map(|it| ask_about_connections(it, activity.clone())));

    let (observer, masks) = (options.observer.clone(), secrets.clone());
    let log = activity.clone();
    gate.set_observer(move |decision: &Decision| {
        log.connection(decision);
        observer.tell(&Event::Network {
            destination: masks.mask(&decision.destination().to_string()).into(),
            allowed: decision.is_allowed(),
            reason: masks.mask(&decision.to_string()).into(),
        });
    });
    let (observer, log) = (options.observer.clone(), activity.clone());
    gate.set_secret_observer(move |used: &SecretUse| {
        log.secret(used);
        observer.tell(&Event::Secret {
            name: used.name.clone(),
            destination: secrets.mask(&used.destination.to_string()).into(),
            method: used.method.clone(),
            path: secrets.mask(&used.path).into(),
        });
    });
    Ok(gate)
}

fn ask_about_connections(approver: Approver, activity: Activity) -> pinfold_gate::Approver {
    Arc::new(move |destination: Destination| {
        let approver = approver.clone();
        let approval = Approval {
            tool: "bash".into(),
            reason: "no rule allows this destination".into(),
            action: Action::Connect {
                host: destination.host().to_string(),
                port: destination.port(),
            },
            always: Some(Standing::Host(destination.to_string())),
        };
        let question = activity.ask(&approval);
        Box::pin(async move {
            let _open = question;
            match approver.ask(approval).await {
                Answer::Once => pinfold_gate::Answer::Once,
                Answer::Always => pinfold_gate::Answer::Session,
                Answer::No(_) => pinfold_gate::Answer::No,
            }
        })
    })
}
