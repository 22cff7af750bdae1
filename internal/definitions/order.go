package definitions

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

func relationsRead(syntax *pg.Node) (found []relation) {
	tables := query.Relations(syntax)                                               // without the names of its own CTEs
	_ = protorange.Range(syntax.ProtoReflect(), func(path protopath.Values) error { // this returns no error
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if named, ok := message.Interface().(*pg.RangeVar); ok && slices.Contains(tables, named.Relname) {
				found = append(found, relation{named.Schemaname, named.Relname})
			}
		}
		return nil
	})
	return found
}

// Reads reports whether the file's query may name the summary that another file defines.
func (f File) Reads(other File) bool {
	return f.relation != other.relation && slices.ContainsFunc(f.reads, func(r relation) bool {
		return r.table == other.table && (r.schema == other.schema || r.schema == "" || other.schema == "")
	})
}

// surelyReads is like Reads, but true only if it holds for every search path.
func (f File) surelyReads(other File) bool {
	return f.relation != other.relation && slices.Contains(f.reads, other.relation)
}

func inDependencyOrder(files []File) ([]File, error) {
	var ordered []File
	for len(files) > 0 {
		ready := slices.IndexFunc(files, func(f File) bool {
			return !slices.ContainsFunc(files, f.Reads)
		})
		if ready < 0 {
			// reports.a may read the table b, and reports.b the table a.
			ready = slices.IndexFunc(files, func(f File) bool { return !slices.ContainsFunc(files, f.surelyReads) })
		}
		if ready < 0 {
			var paths []string
			for _, f := range files {
				paths = append(paths, f.Path)
			}
			return nil, fmt.Errorf("these definitions read each other in a cycle, or read one that does; break it: %s", strings.Join(paths, ", "))
		}
		ordered = append(ordered, files[ready])
		files = slices.Delete(files, ready, ready+1)
	}
	return ordered, nil
}
