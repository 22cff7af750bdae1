package sse

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const shortestSecret = 32

// CheckSecret says why tokens cannot be signed with a secret.
func CheckSecret(secret string) error {
	if len(secret) < shortestSecret {
		return fmt.Errorf("feeds over HTTP need the setting feed.secret (SUMMARYCTL_FEED_SECRET), of at least %d bytes; openssl rand -hex 32 makes one", shortestSecret)
	}
	return nil
}

// Grant is what a token allows.
type Grant struct {
	Summary string
	Key     *string
	All     bool
	Expires time.Time
}

// Sign returns the token.
func (g Grant) Sign(secret string) (string, error) {
	if err := CheckSecret(secret); err != nil {
		return "", err
	}
	claims := jwt.MapClaims{"summary": g.Summary, "exp": g.Expires.Unix()}
	if g.Key != nil {
		claims["key"] = *g.Key
	} else if g.All {
		claims["all"] = true
	}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret))
}

// refusal is an answer other than events. Its text never quotes a token.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

var errExpired = &refusal{http.StatusUnauthorized, "the token has expired; get a new one"}

func forbidden(format string, args ...any) error {
	return &refusal{http.StatusForbidden, fmt.Sprintf(format, args...)}
}

// readGrant checks a token for the summary that a request names.
func readGrant(token, secret, summary string) (g Grant, err error) {
	claims := jwt.MapClaims{}
	_, err = jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return []byte(secret), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired())
	switch {
	case token == "":
		return g, &refusal{http.StatusUnauthorized, "give a token, as ?token= or in the header Authorization: Bearer"}
	case errors.Is(err, jwt.ErrTokenExpired):
		return g, errExpired
	case err != nil:
		return g, &refusal{http.StatusUnauthorized, "the token is not valid; it has to be a JWT with exp, signed by HS256 with feed.secret"}
	}
	expires, _ := claims.GetExpirationTime() // it has been validated
	g = Grant{Summary: summary, All: claims["all"] == true, Expires: expires.Time}
	if claims["summary"] != summary {
		return g, forbidden("the token's claim summary is not the name in the path; write both as schema.name")
	}
	if claim, has := claims["key"]; has {
		key, isText := claim.(string)
		if g.Key = &key; !isText {
			return g, forbidden(`the token's claim key is not a string; write it as "7", not as 7`)
		}
	}
	return g, nil
}

// Check says why the grant does not fit a summary.
func (g Grant) Check(hasKey, hasPolicies bool) error {
	switch {
	case g.Key != nil && !hasKey:
		return forbidden("%s has no key, so a token for it cannot name one; give the summary a key, or allow all rows", g.Summary)
	case g.Key == nil && !g.All && (hasKey || hasPolicies):
		return forbidden(`%s has a key or policies, so a token for it needs the claim key, or "all": true`, g.Summary)
	}
	return nil
}
