package summaries_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

const salesSchema = "CREATE TABLE sale (region text, cents bigint); INSERT INTO sale VALUES ('north', 500)"

func Example() {
	ctx := context.Background()
	client, err := summaries.Open(summaries.Config{DatabaseURL: testenv.ExampleURL(salesSchema)})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Create(ctx, summaries.Definition{Name: "sales", Query: "SELECT region, sum(cents) FROM sale GROUP BY region"}); err != nil {
		log.Fatal(err)
	}

	// A service would call Run, which keeps the summaries current until its context ends.
	dataDir, err := os.MkdirTemp("", "summaryctl")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dataDir)
	if err := client.RunOnce(ctx, summaries.RunOptions{DataDir: dataDir}); err != nil {
		log.Fatal(err)
	}

	results, err := client.Verify(ctx, summaries.VerifyOptions{}, "sales")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Name, results[0].Equal())
	// Output: public.sales true
}

func ExampleClient_ExplainQuery() {
	client, err := summaries.Open(summaries.Config{DatabaseURL: testenv.ExampleURL(salesSchema)})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	plan, err := client.ExplainQuery(context.Background(), summaries.Definition{Query: "SELECT region, max(cents) FROM sale GROUP BY region"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Maintenance)
	// Output: delta
}
