package query

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"
	"golang.org/x/text/encoding/unicode"
)

// The parser is C code that overflows its stack on a deep enough tree, and no recover catches that.
const (
	// MaxBytes is the longest SQL text that is read.
	MaxBytes = 1 << 20
	// MaxDepth is the deepest nesting of brackets and chained operators that is parsed.
	MaxDepth = 2000
)

// Decode returns the text of a file in UTF-8 or UTF-16, with or without a byte order mark.
func Decode(data []byte) (string, error) {
	little := bytes.HasPrefix(data, []byte{0xff, 0xfe}) || len(data) > 1 && data[0] != 0 && data[1] == 0
	if big := bytes.HasPrefix(data, []byte{0xfe, 0xff}) || len(data) > 1 && data[0] == 0; little || big {
		order := unicode.BigEndian
		if little {
			order = unicode.LittleEndian
		}
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return "", errors.New("the text starts as UTF-16 but is damaged; save it as UTF-8")
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", fmt.Errorf("line %d is neither UTF-8 nor UTF-16 text; save it as UTF-8", i+1)
		}
	}
	// A checkout on Windows must mean the same as one elsewhere, in string literals too.
	return strings.TrimSuffix(strings.ReplaceAll(string(data), "\r\n", "\n"), "\x1a"), nil
}

// TextError is an error at a position in SQL text.
type TextError struct {
	Message, Hint string
	Text          string
	Position      int // in characters from 1; zero if unknown
}

func (e *TextError) Error() string {
	message := e.Message
	if runes := []rune(e.Text); e.Position > 0 {
		before := string(runes[:min(e.Position-1, len(runes))])
		start := strings.LastIndexByte(before, '\n') + 1
		line, _, _ := strings.Cut(e.Text[start:], "\n")
		column, shown := utf8.RuneCountInString(before[start:]), []rune(strings.ReplaceAll(line, "\t", " "))
		from := max(0, column-80)
		head := fmt.Sprintf("LINE %d: ", strings.Count(before, "\n")+1)
		message += "\n" + head + string(shown[from:min(len(shown), from+160)]) + "\n" + strings.Repeat(" ", len(head)+column-from) + "^"
	}
	if e.Hint != "" {
		message += "\nHINT: " + e.Hint
	}
	return message
}

func textError(sql string, err error) error {
	if cause := (*parser.Error)(nil); errors.As(err, &cause) {
		return &TextError{Message: cause.Message, Text: sql, Position: cause.Cursorpos}
	}
	return err
}

// Tokens returns the words of SQL text, without its comments.
func Tokens(sql string) ([]*pg.ScanToken, error) {
	if strings.IndexByte(sql, 0) >= 0 || !utf8.ValidString(sql) {
		return nil, errors.New("the query is not UTF-8 text; save it as UTF-8")
	}
	result, err := pg.Scan(sql)
	if err != nil {
		return nil, textError(sql, err)
	}
	return slices.DeleteFunc(result.Tokens, func(t *pg.ScanToken) bool {
		return t.Token == pg.Token_SQL_COMMENT || t.Token == pg.Token_C_COMMENT
	}), nil
}

// parse checks the limits and parses.
func parse(sql string) (*pg.ParseResult, error) {
	tokens, err := Tokens(sql)
	if err != nil {
		return nil, err
	}
	if depth(tokens) > MaxDepth {
		return nil, fmt.Errorf("the query nests or chains more than %d operators, which is the limit; simplify it, or move long lists into a table", MaxDepth)
	}
	tree, err := pg.Parse(sql)
	return tree, textError(sql, err)
}

// depth is an upper bound on the depth of the syntax tree. Every token that is not a plain operand may add a
// level, until a comma or a flat connective ends the chain.
func depth(tokens []*pg.ScanToken) int {
	type level struct{ statement, chain, inner, deepest int }
	levels := []level{{}}
	closeLevel := func() int {
		l := levels[len(levels)-1]
		levels = levels[:len(levels)-1]
		return l.statement + max(l.deepest, l.chain+l.inner) + 1
	}
	for _, token := range tokens {
		l := &levels[len(levels)-1]
		switch token.Token {
		case pg.Token_ASCII_40, pg.Token_ASCII_91, pg.Token_CASE:
			levels = append(levels, level{})
		case pg.Token_ASCII_41, pg.Token_ASCII_93, pg.Token_END_P:
			if len(levels) > 1 {
				inner := closeLevel()
				levels[len(levels)-1].inner = max(levels[len(levels)-1].inner, inner)
			}
		case pg.Token_UNION, pg.Token_INTERSECT, pg.Token_EXCEPT, pg.Token_JOIN, pg.Token_BETWEEN:
			l.statement++
		case pg.Token_ASCII_44, pg.Token_ASCII_59, pg.Token_AND, pg.Token_OR, pg.Token_WHEN, pg.Token_SELECT:
			l.deepest, l.chain, l.inner = max(l.deepest, l.chain+l.inner), 0, 0
		case pg.Token_IDENT, pg.Token_ICONST, pg.Token_FCONST, pg.Token_SCONST, pg.Token_ASCII_46:
		default:
			l.chain++
		}
	}
	total := 0
	for len(levels) > 0 {
		total += closeLevel()
	}
	return total
}

// Statement is one statement of a script.
type Statement struct {
	Syntax *pg.Node
	Text   string
	Offset int // of Text in the script, in bytes
}

// Split parses a script that a user wrote.
func Split(script string) ([]Statement, error) {
	if len(script) > MaxBytes {
		return nil, fmt.Errorf("the query has %d bytes and the limit is %d; move long lists into a table", len(script), MaxBytes)
	}
	tree, err := parse(script)
	if err != nil {
		return nil, err
	}
	var statements []Statement
	for _, raw := range tree.Stmts {
		end := len(script)
		if raw.StmtLen > 0 {
			end = int(raw.StmtLocation + raw.StmtLen)
		}
		statements = append(statements, Statement{raw.Stmt, script[raw.StmtLocation:end], int(raw.StmtLocation)})
	}
	return statements, nil
}

// Select checks that text is one plain SELECT, and returns it without its semicolon.
func Select(text string) (string, error) {
	statements, err := Split(text)
	switch {
	case err != nil:
		return "", err
	case len(statements) == 0:
		return "", errors.New("the query is empty; give a SELECT")
	case len(statements) > 1:
		return "", fmt.Errorf("the query has %d statements; give one SELECT", len(statements))
	}
	syntax := statements[0].Syntax.GetSelectStmt()
	switch {
	case syntax == nil:
		return "", errors.New("the query is not a SELECT; give the SELECT whose result the summary should hold")
	case syntax.IntoClause != nil:
		return "", errors.New("SELECT INTO makes a table of its own; remove the INTO")
	case len(syntax.LockingClause) > 0 || Contains(syntax, func(n *pg.Node) bool { return n.GetLockingClause() != nil }):
		return "", errors.New("a summary locks no rows; remove FOR UPDATE or FOR SHARE")
	}
	return statements[0].Text, nil
}

// Normal returns SQL without what its layout adds: comments, spacing and the case of unquoted words.
func Normal(sql string) string {
	tokens, err := Tokens(sql)
	if err != nil {
		return sql
	}
	var words []string
	for _, token := range tokens {
		if word := sql[token.Start:token.End]; strings.ContainsAny(word, `'"$`) {
			words = append(words, word)
		} else if word != ";" {
			words = append(words, FoldCase(word))
		}
	}
	return strings.Join(words, " ")
}

// FoldCase lowers a word as PostgreSQL does an unquoted name.
func FoldCase(word string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, word)
}
