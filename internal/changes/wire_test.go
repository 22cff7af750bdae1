package changes_test

import (
	"fmt"
	"testing"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEveryValueComesBackFromItsWireType(t *testing.T) {
	db, ctx := testenv.Postgres(t), t.Context()
	db.Exec(`CREATE TYPE mood AS ENUM ('sad', ' glad, "very" '); CREATE TYPE "100%" AS (day date, m mood, f float8); CREATE DOMAIN feeling AS mood;
		CREATE DOMAIN percent AS "100%"; CREATE DOMAIN code AS varchar(3); CREATE TABLE "A table" ()`)
	address, err := database.Parse(db.URL)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := address.Connect(ctx, "test")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := store.Install(ctx, conn); err != nil {
		t.Fatal(err)
	}
	const (
		plain  = "RESET DateStyle; RESET IntervalStyle; RESET extra_float_digits; RESET array_nulls; RESET xmloption; SET search_path = public"
		writer = "SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -5; SET TimeZone = 'Asia/Kolkata'"
		reader = "SET DateStyle = 'German, MDY'; SET IntervalStyle = iso_8601; SET array_nulls = off; SET xmloption = document; SET search_path = ''"
	)
	for _, value := range []string{
		"1.50", "'-0'::float8", "'ab '::char(4)", "'ab '::code", `'{"a":  1, "a": 2}'::json`, `'\377'::"char"`, "'10.1.2.3/8'::inet", "B'0101'",
		"'12:00+05:30'::timetz", "1.23::money", "point(0.1 + 0.2::float8, 1e-320)", "''::oidvector", "acldefault('r', 10)", "'1 day -2 hours'::interval",
		"'[0:2]={1,NULL,3}'::int[]", "'{-1 day -2 hours}'::interval[]", "ARRAY['2001-02-03'::date]", "'[2001-02-03, infinity)'::tstzrange", "'{}'::int4multirange",
		`' glad, "very" '::mood`, "'sad'::feeling", `ROW('2001-02-03', 'sad', 1 / 3::float8)::"100%"`, `ROW(NULL, NULL, NULL)::"100%"::percent`,
		`'<?xml version="1.0" encoding="UTF-8"?>` + "\n<a/>'::xml", "'only text'::xml", `ARRAY['<?xml version="1.0"?><a/>'::xml]`,
		"''::tsquery", "'a & (b & c)'::tsquery", "'a:1A b'::tsvector", `'"A table"'::regclass`, "'mood'::regtype",
	} {
		var kind, base uint32
		err := conn.Each(ctx, plain, "DROP TABLE IF EXISTS public.v, public.w", "CREATE TABLE v AS SELECT "+value+" AS x", "INSERT INTO v VALUES (NULL)")
		if err == nil {
			err = conn.QueryRow(ctx, "SELECT oid, COALESCE(NULLIF(typbasetype, 0), oid) FROM pg_type WHERE oid = (SELECT pg_typeof(x) FROM v LIMIT 1)").Scan(&kind, &base)
		}
		if err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		wires, err := store.Wires(ctx, conn, []uint32{kind})
		if err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		wire := wires[0]
		if err := conn.Each(ctx, writer, "CREATE TABLE w AS SELECT x, "+fmt.Sprintf(wire.Encode, "x")+" AS sent FROM v", reader); err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		for _, decode := range []string{wire.Decode, wire.DecodeInTarget} {
			// The images of rows compare values byte by byte.
			same, err := database.Value[bool](ctx, conn, fmt.Sprintf(`SELECT bool_and(pg_typeof(sent) = %d AND pg_typeof(back) = %d
				AND record_image_eq(ROW(CASE WHEN true THEN x END), ROW(back))) FROM public.w, LATERAL (SELECT %s) d(back)`, wire.OID, base, fmt.Sprintf(decode, "sent")))
			if err != nil || !same {
				t.Errorf("%s does not come back from %s: %v", value, wire.Type, err)
			}
		}
	}
}
