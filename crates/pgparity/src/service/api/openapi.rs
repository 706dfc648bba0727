//! The OpenAPI document, made from the structs that the routes read and write.

use clap::Subcommand;
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};

use super::failure::Failure;
use super::routes;
use super::submit::Accepted;
use super::tasks::{Filter, TaskList, TaskView};
use crate::job::Job;

const NO_TASK: (u16, &str) = (404, "The caller has no such task or file");

pub fn openapi() -> Value {
    let mut schemas = Map::new();
    let [accepted, task, list, _] = [
        register::<Accepted>(&mut schemas),
        register::<TaskView>(&mut schemas),
        register::<TaskList>(&mut schemas),
        register::<Failure>(&mut schemas),
    ];
    let mut paths = Map::new();
    let commands = Job::augment_subcommands(clap::Command::new("pgparity"));
    for kind in routes::kinds() {
        let ((_, body), parts) =
            (kind.description().schemas.split_first()).expect("the body comes first");
        schemas.extend(parts.iter().cloned());
        let command = kind
            .command
            .split(' ')
            .try_fold(&commands, |c, word| c.find_subcommand(word));
        let about = command
            .and_then(|c| c.get_about())
            .map(|about| about.to_string());
        let refusals = [
            (400, "The request is wrong"),
            (
                403,
                "It carries SQL, and the service cannot log in as the caller",
            ),
            (413, "The body is larger than 64 KiB"),
            (429, "The queue is full"),
        ];
        let mut post = operation(
            &kind.route(),
            &about.unwrap_or_default(),
            (202, &accepted),
            &refusals,
        );
        post["requestBody"] = json!({"content": as_json(body.clone())});
        paths.insert(format!("/api/v1/{}", kind.route()), json!({"post": post}));
    }
    let in_path =
        |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
    let mut add = |method: &str, path: &str, parameters: Value, mut operation: Value| {
        operation["parameters"] = parameters;
        paths.insert(path.into(), json!({method: operation}));
    };
    let (object, text) = (
        as_json(json!({"type": "object"})),
        json!({"text/plain": {}}),
    );
    add(
        "get",
        "/api/v1/tasks",
        json!(Filter::into_params(|| None)),
        operation(
            "list-tasks",
            "List the caller's tasks",
            (200, &list),
            &[(400, "A parameter is wrong")],
        ),
    );
    add(
        "get",
        "/api/v1/tasks/{id}",
        json!([in_path("id")]),
        operation(
            "get-task",
            "Read a task, with its progress",
            (200, &task),
            &[NO_TASK],
        ),
    );
    add(
        "post",
        "/api/v1/tasks/{id}/cancel",
        json!([in_path("id")]),
        operation(
            "cancel-task",
            "Cancel a task",
            (202, &task),
            &[NO_TASK, (409, "The task has ended")],
        ),
    );
    let files = json!({"application/json": {}, "text/html": {}, "text/plain": {}});
    add(
        "get",
        "/api/v1/tasks/{id}/files/{name}",
        json!([in_path("id"), in_path("name")]),
        operation(
            "get-file",
            "Download a task's file",
            (200, &files),
            &[NO_TASK],
        ),
    );
    for (path, id, summary, content) in [
        (
            "/api/v1/health",
            "health",
            "Check that the service works",
            &object,
        ),
        (
            "/api/v1/openapi.json",
            "openapi",
            "Read this document",
            &object,
        ),
        ("/metrics", "metrics", "Read Prometheus metrics", &text),
        (
            "/",
            "status",
            "Read the status page",
            &json!({"text/html": {}}),
        ),
    ] {
        add(
            "get",
            path,
            json!([]),
            operation(id, summary, (200, content), &[]),
        );
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "pgparity", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"certificate": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"certificate": {"type": "mutualTLS"}}},
    })
}

/// Adds a type and its parts to the schemas, and returns the content that refers to it.
fn register<T: ToSchema>(schemas: &mut Map<String, Value>) -> Value {
    let mut all = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut all);
    schemas.extend(all.into_iter().map(|(name, schema)| (name, json!(schema))));
    content::<T>()
}

fn content<T: ToSchema>() -> Value {
    as_json(json!({"$ref": format!("#/components/schemas/{}", T::name())}))
}

fn as_json(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn operation(id: &str, summary: &str, success: (u16, &Value), refusals: &[(u16, &str)]) -> Value {
    let always = [
        (401, "The certificate is refused"),
        (503, "The service is stopping, or has lost its history"),
    ];
    let failure = content::<Failure>();
    let failures = (refusals.iter().chain(&always)).map(|(status, why)| (*status, *why, &failure));
    let answers = [(success.0, "Success", success.1)]
        .into_iter()
        .chain(failures);
    let answers = answers.map(|(status, why, content)| {
        (
            status.to_string(),
            json!({"description": why, "content": content}),
        )
    });
    json!({"operationId": id.replace('/', "-"), "summary": summary, "responses": Value::from_iter(answers)})
}
