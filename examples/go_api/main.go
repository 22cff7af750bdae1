// Command go_api maintains a summary from inside a Go program, with no summaryctl process.
//
// It needs the tables of examples/dept_counts/schema.sql in the database that DATABASE_URL names. It adds one
// employee, and drops its summary again.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/summaries"
)

func main() {
	if err := run(os.Getenv("DATABASE_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := summaries.Open(summaries.Config{DatabaseURL: url})
	if err != nil {
		return err
	}
	defer client.Close()

	plan, err := client.Create(ctx, summaries.Definition{
		Name:  "payroll",
		Query: "SELECT d.name, sum(e.salary) AS total FROM emp e JOIN dept d USING (deptno) GROUP BY d.name",
	})
	if err != nil {
		return err
	}
	fmt.Printf("%s is ready (%s maintenance)\n", plan.Name, plan.Maintenance)

	// Run returns nil once its context ends. In a service, that is at shutdown.
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- client.Run(running, summaries.RunOptions{}) }()
	err = hire(ctx, client, url)
	stop()
	err = errors.Join(err, <-stopped)

	_, dropErr := client.Drop(context.WithoutCancel(ctx), summaries.DropOptions{}, "payroll")
	return errors.Join(err, dropErr)
}

// hire writes and reads as any application does. Only Wait is summaryctl's.
func hire(ctx context.Context, client *summaries.Client, url string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)

	const total = "SELECT total FROM payroll WHERE name = 'Research'"
	var before, after float64
	if err := conn.QueryRow(ctx, total).Scan(&before); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, "INSERT INTO emp (deptno, salary) VALUES (20, 5000)"); err != nil {
		return err
	}
	if err := client.Wait(ctx, "payroll"); err != nil {
		return err
	}
	if err := conn.QueryRow(ctx, total).Scan(&after); err != nil {
		return err
	}
	fmt.Printf("the payroll of Research grew by %.2f\n", after-before)
	return nil
}
