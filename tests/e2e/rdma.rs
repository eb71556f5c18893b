//! Real RDMA programs on the kernel's Soft-RoCE and Soft-iWARP, in a guest.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use tracecap_wire::rdma::*;

const ADDRESSES: [(&str, &str); 2] = [("rxe0", "10.77.0.1"), ("siw0", "10.77.1.1")];

/// Runs each script traced, into an archive of its name, in one boot. Its output is left in `NAME.out`.
fn in_guest(lab: &Lab, jobs: &[(String, String)]) {
    let mut all = String::from(
        "listening() { until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done; sleep 1; }\n",
    );
    for (name, script) in jobs {
        fs::write(
            lab.path(&format!("{name}.sh")),
            format!("set -e\n{}\n{script}\n", all.lines().next().unwrap()),
        )
        .unwrap();
        all += &format!(
            "tracecap run --no-report -o {name} -- timeout 200 sh {name}.sh >{name}.out 2>&1 || {{ cat {name}.out; exit 1; }}\n"
        );
    }
    let mut guest = lab.program(in_repository("tests/beds/rdma-vm"));
    guest.env("XDG_CACHE_HOME", in_repository("target/guest")).arg("--rw").arg(lab.path(""));
    let settings = ["OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"];
    succeed(guest.args(["--timeout", "900", "--", "env"]).args(settings).args(["sh", "-c", &all]));
}

/// Makes an archive the one that the lab asks about, and returns what its job printed.
fn turn_to(lab: &Lab, name: &str) -> String {
    lab.clear();
    fs::rename(lab.path(name), lab.path("run")).unwrap();
    assert_eq!(lab.lost_calls(), 0);
    fs::read_to_string(lab.path(&format!("{name}.out"))).unwrap()
}

#[track_caller]
fn assert_cm_connections(lab: &Lab, count: i64, device: &str) {
    // perftest's server never reads the event that says it is established.
    let whole = "SELECT count(*) FROM connections c JOIN connections a ON c.peer_connection = a.connection \
        WHERE c.transport = 'rdma_cm' AND c.role = 'connect' AND a.role = 'accept' AND c.error IS NULL AND a.error IS NULL \
        AND c.resolving_ns < c.address_resolved_ns AND c.address_resolved_ns < c.route_resolved_ns \
        AND c.route_resolved_ns < c.requested_ns AND c.requested_ns < a.requested_ns AND a.requested_ns < a.accepted_ns \
        AND a.accepted_ns < c.established_ns AND coalesce(a.accepted_ns < a.established_ns, a.library = 'ib_write_bw')";
    let all = lab.sql("SELECT * FROM connections WHERE transport = 'rdma_cm'");
    assert_eq!(
        (lab.number(&format!("{whole} AND c.device = '{device}'")), all.len() as i64),
        (count, 2 * count),
        "{all:#?}"
    );
}

fn carriers(lab: &Lab) -> Value {
    lab.report()["network"]["carriers"].clone()
}

#[test]
fn rdma_cm_programs() {
    let (lab, mut jobs) = (Lab::as_caller(), Vec::new());
    for (device, ip) in ADDRESSES {
        let pair = |name, server: &str, client: &str| {
            (format!("{name}-{device}"), format!("{server} &\nlistening\n{client}\nwait $!"))
        };
        jobs.push(pair("rping", &format!("rping -s -a {ip} -C 5"), &format!("rping -c -a {ip} -C 5")));
        jobs.push(pair(
            "ucmatose",
            &format!("ucmatose -b {ip} -c 7 -C 3"),
            &format!("ucmatose -s {ip} -c 7 -C 3"),
        ));
        jobs.push(pair("synchronous", &format!("rdma_server -s {ip}"), &format!("rdma_client -s {ip}")));
        let bandwidth = format!("ib_write_bw -R -F -d {device} -n 50 -s 1024");
        jobs.push(pair("bandwidth", &bandwidth, &format!("{bandwidth} {ip}")));
        jobs.push((format!("refused-{device}"), format!("! rdma_client -s {ip}")));
    }
    let mckey = "mckey -m 239.1.1.1 -b 10.77.0.1 -C 4";
    jobs.push(("mckey".into(), format!("{mckey} &\nsleep 2\n{mckey} -s\nwait $!")));
    in_guest(&lab, &jobs);

    for (device, _) in ADDRESSES {
        turn_to(&lab, &format!("rping-{device}"));
        assert_cm_connections(&lab, 1, device);
        // The client registers four buffers, and the server three.
        assert_eq!(lab.number("SELECT count(*) FROM registrations WHERE released_ns > start_ns"), 7);
        assert_eq!(carriers(&lab), json!([{"transport": "rdma", "library": null, "device": device}]));
        assert_eq!(
            lab.number(&format!(
                "SELECT max(value) FROM counters WHERE device = '{device}/1' AND name = 'state'"
            )),
            4
        );

        turn_to(&lab, &format!("ucmatose-{device}"));
        assert_cm_connections(&lab, 7, device);
        // The client never polls for its sends.
        let counts =
            lab.sql("SELECT sends, receives, completions FROM devices WHERE sends IS NOT NULL ORDER BY 3");
        assert_eq!(
            counts,
            [21, 42].map(|polled| json!({"sends": 21, "receives": 21, "completions": polled}))
        );
        assert_eq!(lab.number("SELECT count(*) FROM registrations"), 14);

        turn_to(&lab, &format!("synchronous-{device}"));
        assert_cm_connections(&lab, 1, device);

        turn_to(&lab, &format!("bandwidth-{device}"));
        // One is for the test's data, and one for its control messages.
        assert_cm_connections(&lab, 2, device);
        assert!(lab.number("SELECT max(sends) FROM devices") >= 50);

        turn_to(&lab, &format!("refused-{device}"));
        let error = if device == "siw0" { "ECONNREFUSED" } else { "REJECTED" };
        assert_eq!(
            lab.sql("SELECT error, established_ns FROM connections"),
            [json!({"error": error, "established_ns": null})]
        );
    }
    turn_to(&lab, "mckey");
    let joins = "SELECT address, first_sent_ns IS NOT NULL AS sent, first_data_ns IS NOT NULL AS heard FROM multicast_joins \
                 WHERE join_ns < joined_ns AND attached_ns IS NOT NULL AND left_ns > joined_ns ORDER BY sent";
    let expected = [(false, true), (true, false)]
        .map(|(sent, heard)| json!({"address": "239.1.1.1", "sent": sent, "heard": heard}));
    assert_eq!((lab.sql(joins), lab.number("SELECT count(*) FROM multicast_joins")), (expected.to_vec(), 2));
    assert_eq!(lab.number("SELECT count(*) FROM connections"), 0);
}

#[test]
fn verbs_programs_and_the_rust_samples() {
    let lab = Lab::as_caller();
    let sample = |name| in_repository("target/rdma/debug").join(name).display().to_string();
    assert!(fs::exists(sample("memlock")).unwrap(), "the RDMA samples are not built; tests/run builds them");
    let pingpong = |options| {
        let command = format!("ibv_rc_pingpong -d rxe0 -g 1 -n 20 {options}");
        format!(
            "{command} &\nuntil ss -ltn | grep -q 18515; do sleep 0.2; done\n{command} 127.0.0.1\nwait $!"
        )
    };
    let jobs = [
        ("storm", format!("{} rxe0 40", sample("connection-storm"))),
        (
            "memlock",
            format!("ulimit -l 2048; setpriv --bounding-set -ipc_lock {} siw0 12", sample("memlock")),
        ),
        ("joiner", format!("{} 10.77.0.1 10", sample("multicast-joiner"))),
        ("posts", pingpong("")),
        ("requests", pingpong("-N")),
        ("old", lab.build_with("cc -libverbs", "tests/programs/old_verbs.c")),
    ];
    in_guest(&lab, &jobs.map(|(name, script)| (name.into(), script)));

    assert_eq!(turn_to(&lab, "storm"), "connections=40\n");
    assert_eq!(lab.number("SELECT count(*) FROM connections WHERE transport = 'verbs' AND established_ns > requested_ns AND peer_connection IS NOT NULL"), 80);
    assert_eq!(
        lab.number("SELECT count(*) FROM transport_events WHERE event = 'qp-state' AND detail = 'RTS'"),
        80
    );
    assert_eq!(lab.report()["network"]["connections"], 40);

    let printed = turn_to(&lab, "memlock");
    let [made, failed] = ["error IS NULL", "error = 'ENOMEM'"].map(|test| {
        lab.number(&format!("SELECT count(*) FROM registrations WHERE bytes = 262144 AND {test}"))
    });
    assert_eq!(printed, format!("registered={made} failed={failed}\n"));
    assert!(made > 0 && failed > 0);
    let most = |name| lab.number(&format!("SELECT max(value) FROM counters WHERE name = '{name}'"));
    assert!(most("pinned_bytes") >= made << 18 && most("pinned_limit_bytes") == 2 << 20);
    assert!(
        lab.sql("SELECT limits FROM devices")[0]["limits"]["max_mr"]
            .as_str()
            .unwrap()
            .parse::<i64>()
            .unwrap()
            > 1000
    );
    assert!(lab.report()["not_seen"].to_string().contains("posts and completions on siw0"));

    assert_eq!(turn_to(&lab, "joiner"), "joined=10 heard=5\n");
    let heard = lab.sql("SELECT first_data_ns > first_sent_ns AS heard FROM multicast_joins WHERE joined_ns > join_ns ORDER BY join_ns");
    assert_eq!(
        heard,
        (0..10).map(|group| json!({"heard": (group % 2 == 0).then_some(true)})).collect::<Vec<_>>()
    );

    for name in ["posts", "requests"] {
        turn_to(&lab, name);
        assert_eq!(
            lab.sql("SELECT sends, completions FROM devices"),
            vec![json!({"sends": 20, "completions": 40}); 2],
            "{name}"
        );
        assert_eq!(lab.number("SELECT count(peer_connection) FROM connections WHERE transport = 'verbs'"), 2);
        assert_eq!(carriers(&lab), json!([{"transport": "rdma", "library": null, "device": "rxe0"}]));
    }
}

#[test]
fn mpi_over_ucx_and_libfabric() {
    let lab = Lab::as_caller();
    fs::rename(lab.path(&lab.build(Mpi::Mpich, "tests/programs/ring.c")), lab.path("ring-mpich")).unwrap();
    lab.build(Mpi::OpenMpi, "tests/programs/ring.c");
    let open_mpi = "mpirun.openmpi --oversubscribe --bind-to none -np 2";
    let ucx = "UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1 UCX_UD_VERBS_ETH_DGID_CHECK=n";
    let libfabric = |interface| {
        format!(
            "FI_PROVIDER=verbs FI_VERBS_IFACE={interface} FI_UNIVERSE_SIZE=8 {open_mpi} --mca pml cm --mca mtl ofi --mca btl self"
        )
    };
    // The kernel's own list of resources, taken between two barriers.
    let witness = "./ring 10 witness";
    let jobs = [
        (
            "openmpi-ucx",
            "UCX",
            "rxe0",
            format!(
                "{ucx} {open_mpi} --mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any {witness}"
            ),
        ),
        (
            "mpich-ucx",
            "UCX",
            "rxe0",
            format!("{ucx} MPIR_CVAR_NOLOCAL=1 mpirun.mpich -np 2 ./ring-mpich 10 witness"),
        ),
        ("libfabric-siw", "libfabric", "siw0", format!("{} {witness}", libfabric("siwnet"))),
        ("libfabric-rxe", "libfabric", "rxe0", format!("{} {witness}", libfabric("rxenet"))),
    ];
    in_guest(&lab, &jobs.clone().map(|(name, .., script)| (name.into(), script)));
    for (name, library, device, _) in jobs {
        let printed = turn_to(&lab, name);
        lab.assert_whole();
        assert_eq!(
            carriers(&lab),
            json!([{"transport": "rdma", "library": library, "device": device}]),
            "{name}"
        );
        let then =
            lab.number("SELECT min(start_ns + duration_ns) FROM mpi_calls WHERE function = 'MPI_Barrier'");
        let listed = |words: &[&str]| {
            printed.lines().filter(|line| words.iter().all(|word| line.contains(word))).count() as i64
        };
        let live = format!(
            "SELECT count(*) FROM registrations WHERE error IS NULL AND start_ns < {then} AND coalesce(released_ns > {then}, true)"
        );
        assert_eq!(lab.number(&live), listed(&["mrlen", "pid"]), "{name}: {printed}");
        let connected = format!(
            "FROM connections WHERE transport <> 'tcp' AND established_ns < {then} AND coalesce(closed_ns > {then}, true)"
        );
        let ends = lab.number(&format!("SELECT count(*) {connected}"));
        // Soft-iWARP lists every queue pair as reset.
        let state = if device == "siw0" { "" } else { "state RTS" };
        assert_eq!(ends, listed(&["type RC", state, "pid"]), "{name}: {printed}");
        assert!(lab.number(&format!("SELECT count(*) {connected} AND peer_rank = 1 - rank")) >= 2, "{name}");
        assert!(
            lab.number("SELECT count(*) FROM registrations WHERE mpi_function LIKE 'MPI%'") > 0,
            "{name}"
        );
        assert_eq!(
            lab.report()["network"]["failed_connections"],
            0,
            "{name}: {:?}",
            lab.report()["findings"]
        );
    }
}

#[test]
fn offsets_agree_with_the_c_headers() {
    let lab = Lab::as_caller();
    let checks = OFFSETS.iter().map(|(structure, field, offset)| {
        format!(
            "_Static_assert(offsetof(struct {structure}, {field}) == {offset}, \"{structure} {field}\");\n"
        )
    });
    let names = [
        ("RDMA_CM_EVENT", 0, &CM_EVENTS[..]),
        ("IBV_QPS", 0, &QP_STATES),
        ("IBV_QPT", 2, &QP_TYPES),
        ("IBV_WC", 0, &COMPLETION_STATUSES),
        ("IBV_EVENT", 0, &ASYNC_EVENTS),
    ];
    let values = names.into_iter().flat_map(|(prefix, first, names)| {
        names
            .iter()
            .zip(first..)
            .map(move |(name, value)| format!("_Static_assert({prefix}_{name} == {value}, \"{name}\");\n"))
    });
    fs::write(
        lab.path("layouts.c"),
        format!("#include <rdma/rdma_cma.h>\n{}", checks.chain(values).collect::<String>()),
    )
    .unwrap();
    succeed(&mut lab.command("cc -fsyntax-only layouts.c"));
}

#[test]
fn an_unknown_or_absent_library_changes_nothing() {
    let lab = Lab::new();
    for (flags, traced) in [("-Wl,-soname,libibverbs.so.1", 1), ("-Wl,-soname,libibverbs.so.2 -DUNKNOWN", 0)]
    {
        lab.trace(&format!("{} once", lab.build_on_fake_verbs(flags)));
        assert_eq!(lab.number("SELECT count(*) FROM registrations"), traced);
    }
    let script = "import ctypes; print(hasattr(ctypes.CDLL(None), 'ibv_reg_mr'))";
    assert_eq!(
        text(&succeed(lab.command("tracecap run -- /usr/bin/python3 -c").arg(script)).stdout),
        "False\n"
    );
    let linked = text(&succeed(lab.command("sh -c").arg("ldd tracecap .cache/tracecap/*.so")).stdout);
    assert!(
        linked.contains("libc.so") && !linked.contains("libibverbs") && !linked.contains("librdmacm"),
        "{linked}"
    );
}
