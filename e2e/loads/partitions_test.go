package loads

import (
	"testing"

	. "pgsluice/e2e/harness"
)

func TestPartitionedParents(t *testing.T) {
	t.Parallel()
	of := func(name, partitioning string) Case {
		return accelerated(name, `CREATE TABLE p (id int PRIMARY KEY) PARTITION BY `+partitioning+`;
			INSERT INTO p VALUES (1), (2), (3); CREATE TABLE c (id int, pid int REFERENCES p)`, insertKey, copyKey)
	}
	CompareAll(t, []Case{
		of("range, with no partition for the bad key", `RANGE (id);
			CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (3); CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (3) TO (5)`),
		of("list with a default", `LIST (id); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT`),
		of("hash", `HASH (id);
			CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 4, REMAINDER 0);`+
			lines(3, "CREATE TABLE p%[1]d PARTITION OF p FOR VALUES WITH (MODULUS 4, REMAINDER %[1]d)", ";")),
		of("nested", `RANGE (id); CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (2);
			CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (2) TO (99) PARTITION BY LIST (id);
			CREATE TABLE p21 PARTITION OF p2 FOR VALUES IN (2, 9); CREATE TABLE p22 PARTITION OF p2 DEFAULT`),
		accelerated("a key to one partition alone", `
			CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
			CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (5); CREATE TABLE p2 PARTITION OF p DEFAULT;
			INSERT INTO p VALUES (1), (3), (9); CREATE TABLE c (id int, pid int REFERENCES p1)`, insertKey, copyKey),
		accelerated("a composite key across types", `
			CREATE TABLE p (day date, id bigint, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
			CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2024-01-01') TO ('2025-01-01'); CREATE TABLE p2 PARTITION OF p DEFAULT;
			INSERT INTO p VALUES ('2024-05-05', 3), ('2025-05-05', 9);
			CREATE TABLE c (pid int, day date, FOREIGN KEY (pid, day) REFERENCES p)`,
			simple("INSERT INTO c VALUES (9, '2025-05-05'), ({k}, '2024-05-05')"), copied("COPY c FROM STDIN", "9\t2025-05-05\n{k}\t2024-05-05\n")),
	})
}

func TestPartitionedChildren(t *testing.T) {
	t.Parallel()
	// Ids below 5 go to c1, the rest to c2, whose columns are in another order.
	tree := func(rootKey string) string {
		return parent + `
			CREATE TABLE c (id int, pid int ` + rootKey + `) PARTITION BY RANGE (id);
			CREATE TABLE c1 PARTITION OF c FOR VALUES FROM (0) TO (5);
			CREATE TABLE c2 (gone int, pid int, id int); ALTER TABLE c2 DROP gone;
			ALTER TABLE c ATTACH PARTITION c2 FOR VALUES FROM (5) TO (100);`
	}
	keyed, bare := tree("REFERENCES p"), tree("")
	oneLeaf := bare + "ALTER TABLE c2 ADD FOREIGN KEY (pid) REFERENCES p"
	into := func(id string) []load {
		return []load{
			simple("INSERT INTO c VALUES (0, 1), (" + id + ", {k}), (50, 2)"),
			copied("COPY c FROM STDIN", "0\t1\n"+id+"\t{k}\n50\t2\n"),
		}
	}
	const otherParent = `CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (1), (9);`
	CompareAll(t, []Case{
		accelerated("the error names the first leaf", keyed, into("1")...),
		accelerated("the error names the reordered leaf", keyed, into("7")...),
		accelerated("straight into the reordered leaf", keyed, simple("INSERT INTO c2 VALUES (1, 8), ({k}, 8)"), copied("COPY c2 FROM STDIN", "1\t8\n{k}\t8\n")),
		accelerated("nested", keyed+`CREATE TABLE c3 PARTITION OF c DEFAULT PARTITION BY LIST (pid);
			CREATE TABLE c31 PARTITION OF c3 FOR VALUES IN (1); CREATE TABLE c32 PARTITION OF c3 DEFAULT`,
			append(into("500"), copied("COPY c3 FROM STDIN", "500\t{k}\n"))...),
		accelerated("a leaf's key has its own name", parent+`
			CREATE TABLE c (id int, pid int REFERENCES p) PARTITION BY RANGE (id);
			CREATE TABLE c1 (id int, pid int CONSTRAINT own_name REFERENCES p); ALTER TABLE c ATTACH PARTITION c1 DEFAULT`, into("1")...),
		accelerated("a key on one leaf only", oneLeaf, simple("INSERT INTO c VALUES (1, 8), (7, {k})")),
		declined("copy_columns", "COPY does not show the leaf", oneLeaf, copied("COPY c FROM STDIN", "1\t8\n7\t{k}\n")),
		{Name: "and waits for none that it does not reach", Setup: oneLeaf, Script: Steps(Aside("BEGIN; LOCK c1"), Copy("COPY c FROM STDIN", "7\t1\n"), Aside("COMMIT"))},
		accelerated("leaves with different parents", bare+otherParent+`
			ALTER TABLE c1 ADD FOREIGN KEY (pid) REFERENCES q; ALTER TABLE c2 ADD FOREIGN KEY (pid) REFERENCES p`,
			simple("INSERT INTO c VALUES (1, 9), (7, {k})")),
		accelerated("one leaf's triggers are disabled", keyed+`ALTER TABLE c1 DISABLE TRIGGER ALL`,
			simple("INSERT INTO c VALUES (1, 8), (7, {k})")),
		accelerated("both sides partitioned, and deferred", `
			CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
			CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1), (2), (3);
			CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE INITIALLY DEFERRED) PARTITION BY LIST (pid);
			CREATE TABLE c1 PARTITION OF c FOR VALUES IN (1); CREATE TABLE c2 PARTITION OF c DEFAULT`, insertKey, copyKey,
			inTransaction(simple("INSERT INTO c2 VALUES (1, 2), (2, {k})"))),
		declined("deferred_key", "deferred, inside BEGIN", tree("REFERENCES p INITIALLY DEFERRED"), inTransaction(insertKey), inTransaction(copyKey)),
		{Name: "the first bad row is in the later leaf", Setup: keyed, Errors: orphan, Want: Batched,
			Script: Query("INSERT INTO c VALUES (1, 1), (7, 9), (2, 8), (3, 9)")},
		{Name: "COPY's first bad row is in the later leaf", Setup: keyed, Errors: orphan, Want: Batched,
			Script: Copy("COPY c FROM STDIN", "7\t9\n2\t8\n")},
		{Name: "COPY has one bad key in two leaves", Setup: keyed, Errors: orphan, Want: Batched, Tolerate: namingAnyOf("c1 9", "c2 9"),
			Script: Copy("COPY c FROM STDIN", "7\t9\n2\t9\n")},
		// COPY buffers rows by leaf, and queues their checks in the order of the buffers.
		{Name: "COPY checks leaf by leaf", Setup: keyed, Errors: orphan, Want: Batched, Tolerate: namingAnyOf("c1 8", "c2 9"),
			Script: Copy("COPY c FROM STDIN", "1\t1\n7\t9\n2\t8\n")},
		{Name: "a row fits no partition", Setup: keyed, Errors: "23514 23514", Script: Steps(into("500")[0]("9"), into("500")[1]("9"))},
		declined("user_trigger", "a trigger on one leaf", keyed+audit+`CREATE TRIGGER t AFTER INSERT ON c2 FOR EACH ROW EXECUTE FUNCTION audit()`, into("1")...),
		{Name: "a deferrable unique constraint on one leaf", Setup: keyed + `ALTER TABLE c2 ADD UNIQUE (id) DEFERRABLE`,
			Errors: "23505", Want: Declined("deferrable_unique"), Script: into("50")[0]("1")},
		{Name: "a function in one leaf's check", Setup: keyed + sideTable + `ALTER TABLE c2 ADD CHECK (innocent(id) > 0)`,
			Errors: orphan, Want: Declined("user_code"), Script: into("7")[1]("1")},
	})
}
