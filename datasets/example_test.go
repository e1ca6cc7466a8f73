package datasets_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tokentape/tokentape/datasets"
)

func ExampleOpen() {
	d, err := datasets.Open(context.Background(), "testdata/ami-like.parquet", datasets.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for s, err := range d.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		if s.Row == 2 {
			break
		}
		fmt.Printf("%s, %.2f s: %s\n", s.Audio.MIME, s.Audio.Duration.Seconds(), s.Audio.Transcript)
	}
	if err := d.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// audio/wav, 0.64 s: YEAH
	// audio/wav, 1.39 s: OKAY LET'S START
}

func ExampleDataset_Index() {
	d, err := datasets.Open(context.Background(), "testdata/onevision-like.parquet", datasets.Options{})
	if err != nil {
		log.Fatal(err)
	}
	index, err := d.Index()
	if err != nil {
		log.Fatal(err)
	}
	s, err := index.Sample(2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(index.Len(), "rows of", d.Kind())
	fmt.Println(s.Turns[0].Role, "asks:", s.Turns[0].Text)
	if err := d.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 5 rows of sharegpt
	// user asks: What is two plus two?
}
