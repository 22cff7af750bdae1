// Embedder keeps a summary current with the three public packages. A test builds it in a module of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/summaryctl/summaryctl/consumer"
	"github.com/summaryctl/summaryctl/producer"
	"github.com/summaryctl/summaryctl/summaries"
)

func main() {
	database, nats := summaries.Config{DatabaseURL: os.Args[1]}, summaries.NATSOptions{URL: os.Args[2]}
	client, err := summaries.Open(database)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { defer stop(); ended <- producer.Run(ctx, producer.Config{Database: database, NATS: nats}) }()
	go func() { defer stop(); ended <- consumer.Run(ctx, consumer.Config{Database: database, NATS: nats}) }()
	err = client.Wait(ctx)
	stop()
	if err := errors.Join(err, <-ended, <-ended, producer.Trim(context.Background(), producer.Config{Database: database})); err != nil {
		log.Fatal(err)
	}
	fmt.Println("caught up")
}
