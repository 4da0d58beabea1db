package checkpoint_test

import (
	"fmt"
	"log"
	"os"

	"github.com/walchan/walchan/checkpoint"
)

func Example() {
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	if err := saveAndRestore(dir); err != nil {
		fmt.Println(err)
	}
	// Output:
	// saved to checkpoint.a
	// saved to checkpoint.b
	// saved to checkpoint.a
	// restored "read up to line 30"
}

func saveAndRestore(dir string) error {
	pair, err := checkpoint.Open(dir, checkpoint.Options{})
	if err != nil {
		return err
	}
	for line := 10; line <= 30; line += 10 {
		region, err := pair.SaveBytes(fmt.Appendf(nil, "read up to line %d", line))
		if err != nil {
			return err
		}
		fmt.Println("saved to", region.Name)
	}

	// After a restart. On the very first run the error is ErrMissing.
	if pair, err = checkpoint.Open(dir, checkpoint.Options{}); err != nil {
		return err
	}
	state, err := pair.LoadBytes()
	if err != nil {
		return err
	}
	fmt.Printf("restored %q\n", state)
	return nil
}
