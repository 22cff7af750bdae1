// Command summaryctl keeps plain PostgreSQL tables equal to the queries that define them.
package main

import (
	"os"

	"github.com/summaryctl/summaryctl/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
