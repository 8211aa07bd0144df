// A scripted support agent, traced with nothing but the stock OpenTelemetry SDK.
//
//	dprov run -- go run -C examples/languages/go . [--skip-verify]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

var tracer = otel.Tracer("support-agent")

func askModel(ctx context.Context) {
	_, span := tracer.Start(ctx, "chat scripted", trace.WithAttributes(
		attribute.String("gen_ai.operation.name", "chat"),
		attribute.String("gen_ai.request.model", "scripted"),
	))
	span.End()
}

func callTool(ctx context.Context, name, order string) {
	_, span := tracer.Start(ctx, "execute_tool "+name, trace.WithAttributes(
		attribute.String("gen_ai.operation.name", "execute_tool"),
		attribute.String("gen_ai.tool.name", name),
		attribute.String("gen_ai.tool.call.arguments", fmt.Sprintf(`{"order": %q}`, order)),
	))
	span.End()
}

func runAgent(ctx context.Context, testCase, order string, tools []string) {
	ctx, span := tracer.Start(ctx, "invoke_agent support", trace.WithAttributes(
		attribute.String("gen_ai.operation.name", "invoke_agent"),
		attribute.String("gen_ai.agent.name", "support"),
		attribute.String("dprov.context.id", testCase),
	))
	defer span.End()
	for _, tool := range tools {
		askModel(ctx)
		callTool(ctx, tool, order)
	}
	askModel(ctx)
}

func main() {
	skipVerify := flag.Bool("skip-verify", false, "decide without verifying")
	flag.Parse()
	tools := []string{"search", "verify", "decide"}
	if *skipVerify {
		tools = []string{"search", "decide"}
	}

	// The exporter takes its endpoint from the environment.
	ctx := context.Background()
	exporter, err := otlptracegrpc.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(provider)

	runAgent(ctx, "refund", "A-1001", tools)
	runAgent(ctx, "exchange", "B-2002", tools)

	// Go does not flush at exit.
	if err := provider.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
}
